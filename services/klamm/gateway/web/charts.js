function gauge(fraction, text, kind = fraction > 1 ? "over" : "live") {
  const bar = svg("rect", { width: percent(Math.min(1, fraction)), height: "100%", class: kind });
  return html("div", { class: "gauge" }, svg("svg", { "aria-hidden": "true" }, bar), text);
}

// The frame of a chart. `draw` gets functions from a fraction of each axis to its coordinate.
// The labels are outside the picture, so that they keep their size however it is scaled.
function chart({ title, top, first, last, isTall }, draw) {
  const x = (fraction) => (1000 * fraction).toFixed(1);
  const y = (fraction) => (100 * (1 - fraction)).toFixed(2);
  const box = { viewBox: "0 0 1000 100", preserveAspectRatio: "none" };
  const axis = (name, ...labels) =>
    html(
      "div",
      { class: name },
      labels.map((l) => html("span", null, l)),
    );
  return html(
    "figure",
    { class: isTall ? "chart tall" : "chart" },
    html("figcaption", null, title),
    axis("y-axis", top, "0"),
    svg("svg", { ...box, role: "img", "aria-label": title }, draw(x, y)),
    axis("x-axis", first, last),
  );
}

// Each of `points` is a time and the value that holds from then on.
function stepChart(title, points, { from, until, limit, least, format }) {
  const top = Math.max(least ?? 0, limit ?? 0, ...points.map(([, value]) => value)) || 1;
  const frame = { title, top: format(top), last: "now" };
  return chart({ ...frame, first: `${span(until - from)} ago` }, (x, y) => {
    const at = (time) => x(Math.min(1, Math.max(0, (time - from) / (until - from))));
    const steps = points.map(([time, value]) => `H${at(time)}V${y(value / top)}`);
    const height = y(limit / top);
    return [
      svg("path", { class: "area", d: `M${x(0)},${y(0)}${steps.join("")}H${x(1)}V${y(0)}Z` }),
      limit != null && svg("line", { class: "limit", x1: x(0), x2: x(1), y1: height, y2: height }),
    ];
  });
}

// Each of `bars` has a `label`, and `parts` with a `name`, a `value` and a `series`.
function barChart(title, bars, format) {
  const total = (parts) => sum(parts.map((part) => part.value));
  const top = Math.max(...bars.map((bar) => total(bar.parts))) || 1;
  const frame = { title, isTall: true, top: format(top) };
  return chart({ ...frame, first: bars[0].label, last: bars.at(-1).label }, (x, y) =>
    bars.map(({ label, parts }, n) =>
      parts.map((part, below) => {
        const upper = total(parts.slice(0, below + 1)) / top;
        const box = {
          x: x((n + 0.1) / bars.length),
          y: y(upper),
          width: (x(0.8 / bars.length) - x(0)).toFixed(1),
          height: (y(0) - y(part.value / top)).toFixed(1),
        };
        const hint = svg("title", null, `${label}, ${part.name}: ${format(part.value)}`);
        return svg("rect", { ...box, class: `series-${part.series}` }, hint);
      }),
    ),
  );
}
