const ATTEMPTS_PER_PAGE = 12;
const FOLLOW_UPS_SHOWN = 6;
const LONGEST_QUESTION_PAUSE_MS = 30_000;
const MAP_COLUMNS = 50;
const INDEX_STATES = {
  failed: "failed",
  backing_off: "backing off",
  live: "live",
  waiting: "not started",
  succeeded: "succeeded",
};

function jobView(view, id) {
  const path = `jobs/${encodeURIComponent(id)}`;
  const [head, why, map, attempts] = [html("div"), html("div"), html("div"), html("section")];
  const lower = html("div", { class: "columns" }, attempts, logPanel(view, path));
  view.root.append(head, why, map, lower);

  let question = { about: null };
  view.keep(1000, async (get) => {
    const page = { from_index: view.query.index ?? 0, attempts_from: view.cursors.at(-1) };
    const [job, indexes] = await Promise.all([
      get(path, { ...page, attempts: ATTEMPTS_PER_PAGE }),
      get(`${path}/indexes`),
    ]);
    show(head, jobHead(view, path, job));
    show(map, html("div", { class: "columns" }, indexMap(view, indexes), followUps(job)));
    show(attempts, attemptsTable(view, job));

    const live = indexes.live.reduce((sum, count) => sum + count, 0);
    const waits = !job.finished_at && (indexes.waiting.some(Boolean) || live > job.running);
    const about = waits ? `${job.uid} ${job.state} ${job.message}` : null;
    if (about !== question.about) question = { about, dueAt: 0, pauseMs: 2000 };
    if (!waits) show(why);
  });
  // Each question is a command and leaves an event, so one about the same wait gets rarer.
  view.keep(500, async (get) => {
    const asked = question;
    if (!asked.about || Date.now() < asked.dueAt) return;
    const explanation = await get(`${path}/explanation`);
    if (asked === question) show(why, reasons(explanation));
    asked.dueAt = Date.now() + asked.pauseMs;
    asked.pauseMs = Math.min(2 * asked.pauseMs, LONGEST_QUESTION_PAUSE_MS);
  });
}

function jobHead(view, path, job) {
  const order = (label, verb, question, isPossible = true) => {
    const isAllowed = isPossible && !job.finished_at && mayUse(job.queue);
    const query = { uid: job.uid };
    return action(view, label, { path: `${path}/${verb}`, query, question, isAllowed });
  };
  const rerun = (failed) => async () => {
    try {
      const { job_id: id } = await call("POST", `${path}/rerun`, { failed });
      location.hash = `/jobs/${encodeURIComponent(id)}`;
    } catch (error) {
      say("notice", `Rerun failed: ${error.message}`);
    }
  };
  const canRerun = job.finished_at && mayUse(job.queue);
  return [
    html(
      "div",
      { class: "row" },
      html("h1", null, job.id),
      order("Retry now", "retry", null, job.follow_ups.length > 0),
      job.state === "suspended" ? order("Resume", "resume") : order("Suspend", "suspend"),
      order("Cancel", "cancel", `Cancel job ${job.id} for good?`),
      canRerun && button("Rerun", rerun(false)),
      canRerun && job.completions > 1 && job.state !== "succeeded" && button("Rerun failed", rerun(true)),
    ),
    html(
      "p",
      null,
      state(job.state),
      job.reason && ` (${job.reason})`,
      " · queue ",
      link("/jobs", { queue: job.queue }, job.queue),
      ` · priority ${job.priority} · created `,
      ago(job.created_at),
      job.finished_at && [" · finished ", ago(job.finished_at)],
      " ",
      tags(job.labels),
    ),
    html("p", null, job.message),
  ];
}

function reasons({ quota, nodes, preempted }) {
  const part = (title, points) => [
    html("p", null, title),
    html("ul", null, points.filter(Boolean).map((point) => html("li", null, point))),
  ];
  const shortage = (s) =>
    `${s.resource}${s.flavor ? ` on ${s.flavor}` : ""} is short by ${s.short_by}: it needs ` +
    `${s.needed}, and ${s.available} is available (the queue uses ${s.used} of ${s.nominal})`;
  const parts = [
    quota?.slots < quota?.wanted &&
      part(`Quota: it has ${quota.slots} of ${quota.wanted} slots.`, [
        ...quota.shortages.map(shortage),
        ...quota.notes,
        quota.place && `it is number ${quota.place} of ${quota.waiting} in line`,
      ]),
    (nodes?.pending > 0 || nodes?.notes.length > 0) &&
      part(`Nodes in pool ${nodes.pool}: ${nodes.pending} of its attempts wait for one.`, [
        ...Object.entries(nodes.faults).map(([why, n]) => `${n} of ${nodes.nodes} nodes: ${why}`),
        ...nodes.notes,
        nodes.place && `it is number ${nodes.place} of ${nodes.waiting} in its queue's line`,
      ]),
    preempted && html("p", null, `It was last preempted because ${preempted}.`),
  ].filter(Boolean);
  return parts.length > 0 && html("section", null, html("h2", null, "Why it waits"), parts);
}

function indexMap(view, map) {
  const kinds = Object.keys(INDEX_STATES);
  const chosen = Math.floor((view.query.index ?? -1) / map.per_cell);
  const cells = map.waiting.map((_, n) => {
    const [x, y] = [(n % MAP_COLUMNS) * 10 + 1, Math.floor(n / MAP_COLUMNS) * 10 + 1];
    const [first, last] = [n * map.per_cell, Math.min(map.size, (n + 1) * map.per_cell) - 1];
    // Equal stripes, so that one failure in a thousand can be seen.
    const present = kinds.filter((kind) => map[kind][n]);
    const height = 8.5 / present.length;
    const counts = present.map((kind) => `${last > first ? map[kind][n] : ""} ${INDEX_STATES[kind]}`);
    return svg(
      "g",
      { "data-index": first, onclick: () => view.choose("index", first, "attempt") },
      svg("title", null, `${last > first ? `${first}-${last}` : first}: ${counts.join(", ").trim()}`),
      present.map((kind, k) => svg("rect", { class: kind, x, y: y + k * height, width: 8.5, height })),
      n === chosen && svg("rect", { class: "chosen", x, y, width: 8.5, height: 8.5 }),
    );
  });
  const legend = kinds.map((kind) => {
    const total = map[kind].reduce((sum, count) => sum + count, 0);
    const dot = html("span", { class: `state ${kind}` });
    return total > 0 && html("span", null, dot, `${figure(total)} ${INDEX_STATES[kind]}`);
  });
  const box = `0 0 ${MAP_COLUMNS * 10 + 1} ${Math.ceil(cells.length / MAP_COLUMNS) * 10 + 1}`;
  return html(
    "section",
    null,
    html("h2", null, "Indexes", map.per_cell > 1 && `, ${figure(map.per_cell)} to a square`),
    html("div", { class: "row legend" }, legend),
    svg("svg", { class: "map", viewBox: box, role: "img", "aria-label": "Map of indexes" }, cells),
  );
}

function followUps({ follow_ups: all }) {
  const soonest = all.toSorted((a, b) => Date.parse(a.due_at) - Date.parse(b.due_at));
  const rows = soonest.slice(0, FOLLOW_UPS_SHOWN).map((f) => [f.index, countdown(f.due_at), f.id]);
  return html(
    "section",
    null,
    html("h2", null, "Follow-ups"),
    table(["Index", "Runs again", "Id"], rows, "None is due."),
    all.length > rows.length && faint(`and ${figure(all.length - rows.length)} later ones`),
  );
}

function attemptsTable(view, job) {
  const rows = job.attempts.map((a) => {
    const choose = () => {
      view.query.attempt = a.number;
      view.choose("index", a.index);
    };
    const until = a.ended_at ? Date.parse(a.ended_at) : now();
    return [
      a.index,
      a.number,
      state(a.state),
      a.node,
      a.started_at && span(until - Date.parse(a.started_at)),
      a.message || (a.exit_code ? `exit code ${a.exit_code}` : ""),
      a.started_at && html("button", { class: "plain", onclick: choose }, "log"),
    ];
  });
  const start = Number(view.query.index ?? 0);
  const fromFirst = () => view.choose("index", "", "attempt");
  return [
    html(
      "div",
      { class: "row" },
      html("h2", null, "Attempts", start > 0 && ` from index ${start}`),
      start > 0 && html("button", { class: "plain", onclick: fromFirst }, "from the first"),
    ),
    table(["Index", "Attempt", "State", "Node", "Ran for", "Note", ""], rows, "None yet."),
    pager(view, job.next_attempts, ["Previous", "Next"], ""),
  ];
}
