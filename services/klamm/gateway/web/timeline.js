// Attempts over time, in a row for each node.

const NODES_IN_TIMELINE = 40;

// Each of `attempts` also has the id of its `job`. `note` says which are left out.
function timeline(attempts, note, notBefore = 0) {
  const begun = attempts
    .filter((a) => a.started_at)
    .map((a) => ({ ...a, at: Math.max(notBefore, Date.parse(a.started_at)) }))
    .sort((a, b) => a.at - b.at);
  if (!begun.length) return null;
  const [from, until] = [begun[0].at, Math.max(...begun.map(endOf))];
  const x = (time) => (1000 * (time - from)) / Math.max(1, until - from);
  const bar = (a, lane) => {
    const box = {
      x: x(a.at),
      y: lane + 0.1,
      width: Math.max(2, x(endOf(a)) - x(a.at)),
      height: 0.8,
    };
    const hint = `${a.job}, index ${a.index}, attempt ${a.number}: ${a.state}`;
    const onclick = () => {
      location.hash = withQuery(`/jobs/${encodeURIComponent(a.job)}`, {
        index: a.index,
        attempt: a.number,
      });
    };
    return svg("rect", { ...box, class: a.state, onclick }, svg("title", null, hint));
  };
  const byNode = [...Map.groupBy(begun, (a) => a.node)].sort(([a], [b]) => a.localeCompare(b));
  const rows = byNode.slice(0, NODES_IN_TIMELINE).map(([node, its]) => {
    const lanes = lanesOf(its);
    const box = { viewBox: `0 0 1002 ${lanes.length}`, preserveAspectRatio: "none" };
    const words = { role: "img", "aria-label": `Attempts on ${node}` };
    const bars = lanes.map((lane, n) => lane.map((a) => bar(a, n)));
    return [
      link("/jobs", { node }, node),
      svg("svg", { ...box, ...words, height: Math.min(80, 12 * lanes.length) }, bars),
    ];
  });
  const cuts = facts(
    note,
    byNode.length > rows.length && `Only ${rows.length} of ${byNode.length} nodes are shown.`,
  );
  const ends = [from, until].map((time) =>
    now() - time < 1000 ? html("span", null, "now") : ago(new Date(time).toISOString()),
  );
  const axis = html("div", { class: "x-axis" }, ends);
  return panel(
    "Timeline",
    html("div", { class: "timeline" }, rows, axis),
    cuts.length > 0 && faint(cuts),
  );
}

// Attempts that overlap get lanes of their own.
function lanesOf(attempts) {
  const lanes = [];
  for (const attempt of attempts) {
    const free = lanes.find((lane) => lane.at(-1).ended_at && endOf(lane.at(-1)) <= attempt.at);
    if (free) free.push(attempt);
    else lanes.push([attempt]);
  }
  return lanes;
}
