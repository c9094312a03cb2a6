const NODES_PER_PAGE = 100;

function nodesView(view) {
  const list = html("section");
  view.root.append(
    html("div", { class: "row" }, html("h1", null, "Nodes"), field(view, "search", "Search nodes")),
    list,
  );
  view.keep(2000, async (get) => {
    const query = { search: view.query.search, after: view.cursors.at(-1), limit: NODES_PER_PAGE };
    const { nodes, next, total } = await get("nodes", query);
    const titles = ["Name", "Pool", "State", "Attempts", "Load", "Labels and taints", ""];
    show(
      list,
      table(titles, nodes.map((node) => nodeRow(view, node)), "No node matches."),
      pager(view, next, ["Previous", "Next"], `${figure(total)} in all`),
    );
  });
}

function nodeRow(view, node) {
  const order = (label, question) =>
    action(view, label, {
      path: `nodes/${encodeURIComponent(node.name)}/${label.toLowerCase()}`,
      query: { pool: node.pool },
      question,
      isAllowed: caller.role === "admin" && node.state !== "lost",
    });
  const gauges = Object.entries(node.load).map(([name, fraction]) => {
    const [used, total] = [own(node.used, name) ?? "0", node.resources[name]].map(quantity);
    return gauge(fraction, `${amount(name, used)} of ${amount(name, total)} ${name}`);
  });
  const labels = Object.entries(node.labels).filter(([name]) => !name.startsWith("kubernetes.io/"));
  return [
    node.name,
    node.pool,
    state(node.state),
    node.attempts,
    gauges,
    [tags(Object.fromEntries(labels)), node.taints.map((t) => html("span", { class: "tag over" }, t))],
    html(
      "div",
      { class: "row" },
      order(node.state === "cordoned" ? "Uncordon" : "Cordon"),
      order("Drain", `Drain node ${node.name}? Its attempts stop, and run again elsewhere.`),
    ),
  ];
}
