const NAMED_SERIES = 5;
const QUEUES_IN_USAGE = 100;
const PERIODS = {
  hour: { ms: 3_600_000, count: 48, letters: 13, label: "Last 48 hours" },
  day: { ms: 86_400_000, count: 30, letters: 10, label: "Last 30 days" },
};

function usageView(view) {
  const body = html("div");
  const periods = Object.entries(PERIODS).map(([by, { label }]) => [by, label]);
  view.root.append(
    html(
      "div",
      { class: "row" },
      html("h1", null, "Usage"),
      field(view, "queue", "Queue"),
      field(view, "by", "Period", periods),
    ),
    body,
  );
  view.keep(5000, async (get) => {
    const by = view.query.by === "day" ? "day" : "hour";
    const { ms, count, letters } = PERIODS[by];
    const starts = Array.from({ length: count }, (_, n) => now() - (count - 1 - n) * ms);
    const labels = starts.map((at) => new Date(at).toISOString().slice(0, letters));
    const rows = [];
    let since = labels[0].slice(0, 10);
    while (since) {
      const page = await get("usage", { by, since, queue: view.query.queue?.trim() });
      rows.push(...page.usage.filter((row) => row.period >= labels[0]));
      since = page.next;
    }
    show(body, usageSections(rows, labels, by));
  });
}

function usageSections(rows, labels, by) {
  const resources = [...new Set(rows.flatMap((row) => Object.keys(row.resource_hours)))].sort();
  const hours = (some, name) => some.reduce((sum, r) => sum + (own(r.resource_hours, name) ?? 0), 0);
  const byQueue = [...Map.groupBy(rows, (row) => row.queue)];
  const totals = byQueue.map(([queue, its]) => [queue, ...resources.map((r) => hours(its, r))]);
  totals.sort((a, b) => b[1] - a[1]);
  const names = totals.slice(0, NAMED_SERIES).map(([queue]) => queue);
  const seriesOf = (queue) => (names.includes(queue) ? names.indexOf(queue) : NAMED_SERIES);
  const byPeriod = Map.groupBy(rows, (row) => row.period.slice(0, labels[0].length));

  const charts = resources.map((resource) => {
    const bars = labels.map((label) => {
      const groups = [...Map.groupBy(byPeriod.get(label) ?? [], (row) => seriesOf(row.queue))];
      const parts = groups.sort(([a], [b]) => a - b).map(([series, its]) => {
        return { series, name: names[series] ?? "other queues", value: hours(its, resource) };
      });
      return { label: by === "hour" ? `${label.replace("T", " ")}:00` : label, parts };
    });
    const title = `${resource}-hours by ${by}, in UTC`;
    return html("section", null, barChart(title, bars, (value) => amount(resource, value)));
  });
  const lines = totals.slice(0, QUEUES_IN_USAGE).map(([queue, ...sums]) => [
    [html("span", { class: `state series-${seriesOf(queue)}` }), queue],
    ...sums.map((sum, n) => amount(resources[n], sum)),
  ]);
  const titles = ["Queue", ...resources.map((name) => `${name}-hours`)];
  const rest = totals.length > lines.length && faint("`klamm usage` lists the other queues.");
  return [html("section", null, table(titles, lines, "Nothing was used in this time."), rest), charts];
}
