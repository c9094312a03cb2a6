// A job's attempts, and those that are still to come.

const ATTEMPTS_PER_PAGE = 12;
const FOLLOW_UPS_SHOWN = 6;

function attemptsTable(view, job) {
  const cellsOf = (a) => {
    const onclick = () => view.choose({ index: a.index, attempt: a.number });
    return [
      a.index,
      a.number,
      state(a.state),
      html("span", { class: "name" }, a.node),
      a.started_at && span(endOf(a) - Date.parse(a.started_at)),
      a.usage && amount("memory", a.usage.max_memory_bytes),
      a.message ||
        (a.exit_code ? `exit code ${a.exit_code}` : a.progress && progressText(a.progress)),
      a.started_at && html("button", { class: "plain", onclick }, "log"),
    ];
  };
  const start = Number(view.query.index ?? 0);
  const fromFirst = () => view.choose({ index: null, attempt: null });
  const titles = ["Index", "Attempt", "State", "Node", "Ran for", "Peak", "Note", ""];
  return [
    row(
      html("h2", null, "Attempts", start > 0 && ` from index ${start}`),
      start > 0 && html("button", { class: "plain", onclick: fromFirst }, "from the first"),
    ),
    table(titles, job.attempts, {
      cellsOf,
      keyOf: (a) => `${a.index}/${a.number}`,
      ifEmpty: "None yet.",
    }),
    pager(view, job.next_attempts, ["Previous", "Next"]),
  ];
}

function endOf(attempt) {
  return attempt.ended_at ? Date.parse(attempt.ended_at) : now();
}

function progressText({ fraction, message }) {
  return [fraction != null && percent(fraction), message].filter(Boolean).join(" ");
}

function followUps({ follow_ups: all }) {
  const soonest = all
    .toSorted((a, b) => Date.parse(a.due_at) - Date.parse(b.due_at))
    .slice(0, FOLLOW_UPS_SHOWN);
  const cellsOf = (followUp) => [followUp.index, countdown(followUp.due_at), followUp.id];
  return (
    all.length > 0 &&
    panel(
      "Follow-ups",
      table(["Index", "Runs again", "Id"], soonest, { cellsOf, keyOf: (followUp) => followUp.id }),
      all.length > soonest.length &&
        faint(`and ${count(all.length - soonest.length, "later one")}`),
    )
  );
}
