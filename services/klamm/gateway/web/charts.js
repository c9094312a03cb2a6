function gauge(fraction, text, kind = fraction > 1 ? "over" : "live") {
  const bar = svg("rect", { width: percent(Math.min(1, fraction)), height: "100%", class: kind });
  return html("div", { class: "gauge" }, svg("svg", { "aria-hidden": "true" }, bar), text);
}

// The frame of a chart. `draw` gets functions from a fraction of each axis to its coordinate.
function chart({ title, width, height, top, first, last }, draw) {
  const [left, right, upper, lower] = [44, width - 4, 8, height - 18];
  const x = (fraction) => (left + fraction * (right - left)).toFixed(1);
  const y = (fraction) => (lower - fraction * (lower - upper)).toFixed(1);
  const label = (text, at, anchor) => svg("text", { ...at, "text-anchor": anchor }, text);
  const picture = svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
    [upper, lower].map((at) => svg("line", { class: "axis", x1: left, x2: right, y1: at, y2: at })),
    label(top, { x: left - 6, y: upper + 4 }, "end"),
    label("0", { x: left - 6, y: lower + 4 }, "end"),
    label(first, { x: left, y: height - 3 }, "start"),
    label(last, { x: right, y: height - 3 }, "end"),
    draw(x, y),
  );
  return html("figure", null, html("figcaption", null, title), picture);
}

// Each of `points` is a time and the value that holds from then on.
function stepChart(title, points, { from, until, limit, least, format }) {
  const top = Math.max(least ?? 0, limit ?? 0, ...points.map(([, value]) => value)) || 1;
  const frame = { title, width: 270, height: 100, top: format(top), last: "now" };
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
  const total = (parts) => parts.reduce((sum, part) => sum + part.value, 0);
  const top = Math.max(...bars.map((bar) => total(bar.parts))) || 1;
  const frame = { title, width: 1200, height: 200, top: format(top) };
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
