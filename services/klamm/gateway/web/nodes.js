const NODES_PER_PAGE = 100;

function nodesView(view) {
  const [list, over] = [html("section"), html("div")];
  view.root.append(
    row(html("h1", null, "Nodes"), field(view, "search", "Search nodes")),
    list,
    over,
  );
  // The timeline is of the nodes in the list.
  let [names, recent] = [new Set(), null];
  const showTimeline = () => {
    const attempts = recent.jobs.flatMap((job) => job.attempts.map((a) => ({ ...a, job: job.id })));
    const note = !recent.is_complete && "Only some attempts of the newest jobs are shown.";
    show(
      over,
      timeline(
        attempts.filter(({ node }) => names.has(node)),
        note,
        now() - HOUR_MS,
      ),
    );
  };

  view.keep(5000, async (get) => {
    recent = await get("timeline");
    showTimeline();
  });

  view.keep(2000, async (get) => {
    const query = {
      search: view.query.search?.trim(),
      after: view.cursors.at(-1),
      limit: NODES_PER_PAGE,
    };
    const { nodes, next, total } = await get("nodes", query);
    view.leaveIfEmpty(nodes);
    names = new Set(nodes.map(({ name }) => name));
    if (recent) showTimeline();
    const titles = ["Name", "Pool", "State", "Attempts", "Load", "Labels and taints", ""];
    const keyOf = ({ pool, executor, name }) => `${pool}/${executor}/${name}`;
    show(
      list,
      table(titles, nodes, {
        cellsOf: (node) => nodeRow(view, node),
        keyOf,
        ifEmpty: "No node matches.",
      }),
      pager(view, next, ["Previous", "Next"], `${figure(total)} in all`),
    );
  });
}

function nodeRow(view, node) {
  const order = (label, question) => {
    const path = `nodes/${encodeURIComponent(node.name)}/${label.toLowerCase()}`;
    const isAllowed = caller.role === "admin" && node.state !== "lost";
    return action(view, label, command(`Node ${node.name}`, path, { pool: node.pool }), {
      question,
      isAllowed,
    });
  };
  const measured = { cpu: node.measured?.cpu, memory: node.measured?.memory_bytes };
  const gauges = Object.entries(node.load).map(([name, fraction]) => {
    const [used, total] = [own(node.used, name) ?? "0", node.resources[name]].map(quantity);
    const real = own(measured, name) == null ? "" : `, ${amount(name, measured[name])} measured`;
    return gauge(fraction, `${amount(name, used)} of ${amount(name, total)} ${name}${real}`);
  });
  const labels = Object.entries(node.labels).filter(([name]) => !name.startsWith("kubernetes.io/"));
  const isOut = node.state === "cordoned";
  return [
    link("/jobs", { node: node.name }, node.name),
    node.pool,
    nodeState(node),
    node.attempts,
    gauges,
    [
      tags(Object.fromEntries(labels)),
      node.taints.map((t) => html("span", { class: "tag over" }, t)),
    ],
    row(
      !isOut && order("Cordon"),
      (isOut || node.drain_at) && order("Uncordon"),
      order("Drain", `Drain node ${node.name}? Its attempts stop, and run again elsewhere.`),
    ),
  ];
}

function nodeState({
  state: name,
  quarantine_cause: cause,
  quarantined_until: until,
  drain_at: drainAt,
  reason,
}) {
  const isQuarantined = name === "cordoned" && until;
  return [
    state(isQuarantined ? "quarantined" : name),
    cause &&
      faint(
        isQuarantined ? ["Its trial begins ", countdown(until)] : "It is on trial",
        `, since ${cause}`,
      ),
    drainAt && faint("It will be drained ", countdown(drainAt)),
    reason && faint(reason),
  ];
}
