const NAMED_SERIES = 5;
const QUEUES_IN_USAGE = 100;
const PERIODS = {
  hour: { ms: HOUR_MS, periods: 48, letters: 13, label: "Last 48 hours" },
  day: { ms: 24 * HOUR_MS, periods: 30, letters: 10, label: "Last 30 days" },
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
      field(view, "by", "Period", { choices: periods }),
    ),
    body,
  );
  view.keep(5000, async (get) => {
    const by = view.query.by === "day" ? "day" : "hour";
    const { ms, periods: length, letters } = PERIODS[by];
    const starts = Array.from({ length }, (_, n) => now() - (length - 1 - n) * ms);
    const labels = starts.map((at) => new Date(at).toISOString().slice(0, letters));
    const rows = [];
    let since = labels[0].slice(0, 10);
    while (since) {
      const page = await get("usage", { by, since });
      rows.push(...page.usage.filter((row) => row.period >= labels[0]));
      since = page.next;
    }
    const asked = view.query.queue?.trim();
    const meant =
      asked && (await queuesMeant(get, asked, [...new Set(rows.map(({ queue }) => queue))]));
    show(
      body,
      usageSections(
        meant ? rows.filter(({ queue }) => meant.includes(queue)) : rows,
        labels,
        by,
        asked,
      ),
    );
  });
}

function usageSections(rows, labels, by, asked) {
  const resources = [...new Set(rows.flatMap((row) => Object.keys(row.resource_hours)))].sort();
  const hours = (some, name) => sum(some.map((r) => own(r.resource_hours, name) ?? 0));
  const byQueue = [...Map.groupBy(rows, (row) => row.queue)];
  const totals = byQueue.map(([queue, its]) => [queue, ...resources.map((r) => hours(its, r))]);
  totals.sort((a, b) => b[1] - a[1]);
  const names = totals.slice(0, NAMED_SERIES).map(([queue]) => queue);
  const seriesOf = (queue) => (names.includes(queue) ? names.indexOf(queue) : NAMED_SERIES);
  const byPeriod = Map.groupBy(rows, (row) => row.period.slice(0, labels[0].length));

  const charts = resources.map((resource) => {
    const bars = labels.map((label) => {
      const groups = [...Map.groupBy(byPeriod.get(label) ?? [], (row) => seriesOf(row.queue))];
      const parts = groups
        .sort(([a], [b]) => a - b)
        .map(([series, its]) => {
          return { series, name: names[series] ?? "other queues", value: hours(its, resource) };
        });
      return { label: by === "hour" ? `${label.replace("T", " ")}:00` : label, parts };
    });
    const title = `${resource}-hours by ${by}, in UTC`;
    return html(
      "section",
      null,
      barChart(title, bars, (value) => amount(resource, value)),
    );
  });
  const lines = totals.slice(0, QUEUES_IN_USAGE);
  const cellsOf = ([queue, ...sums]) => [
    [html("span", { class: `state series-${seriesOf(queue)}` }), queue],
    ...sums.map((total, n) => amount(resources[n], total)),
  ];
  const ifEmpty = asked
    ? `No queue with a name like ${asked} used anything in this time.`
    : "Nothing was used in this time.";
  const titles = ["Queue", ...resources.map((name) => `${name}-hours`)];
  const rest = totals.length > lines.length && faint("`klamm usage` lists the other queues.");
  return [
    html(
      "section",
      null,
      table(titles, lines, { cellsOf, keyOf: ([queue]) => queue, ifEmpty }),
      rest,
    ),
    charts,
  ];
}
