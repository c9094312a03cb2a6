const MAP_COLUMNS = 50;
const INDEX_STATES = {
  failed: "failed",
  backing_off: "backing off",
  running: "running",
  pending: "waiting for a node",
  stopped: "stopped",
  waiting: "not started",
  succeeded: "succeeded",
};

function lowestIndex(map) {
  return Math.min(
    ...Object.values(map.first).map((cells) => cells.find((n) => n != null) ?? map.size),
  );
}

function indexMap(view, answer) {
  const map = { ...answer, pending: answer.live.map((live, n) => live - answer.running[n]) };
  const kinds = Object.keys(INDEX_STATES);
  const chosen = Math.floor((view.query.index ?? -1) / map.per_cell);
  const choosing = (index) => () => view.choose({ index, attempt: null });
  const cells = map.waiting.map((_, n) => {
    const [x, y] = [(n % MAP_COLUMNS) * 10 + 1, Math.floor(n / MAP_COLUMNS) * 10 + 1];
    const [first, last] = [n * map.per_cell, Math.min(map.size, (n + 1) * map.per_cell) - 1];
    // Equal stripes, so that one failure in a thousand can be seen.
    const present = kinds.filter((kind) => map[kind][n]);
    const height = 8.5 / present.length;
    const stripe = (kind, k) => {
      const box = { x, y: y + k * height, width: 8.5, height };
      return svg("rect", { ...box, class: kind, onclick: choosing(map.first[kind][n]) });
    };
    const counts = present.map(
      (kind) => `${last > first ? map[kind][n] : ""} ${INDEX_STATES[kind]}`,
    );
    return svg(
      "g",
      { "data-index": first },
      svg(
        "title",
        null,
        `${last > first ? `${first}-${last}` : first}: ${counts.join(", ").trim()}`,
      ),
      present.map(stripe),
      n === chosen && svg("rect", { class: "chosen", x, y, width: 8.5, height: 8.5 }),
    );
  });
  const legend = kinds.map((kind) => {
    const [total, dot] = [sum(map[kind]), html("span", { class: `state ${kind}` })];
    return total > 0 && html("span", null, dot, `${figure(total)} ${INDEX_STATES[kind]}`);
  });
  const unlisted = sum(map.failed) - map.failed_indexes.length;
  const failed = map.failed_indexes.map((index) => {
    const words = { "aria-label": `Failed index ${index}`, "data-key": index };
    return html("button", { ...words, class: "plain", onclick: choosing(index) }, String(index));
  });
  const box = `0 0 ${MAP_COLUMNS * 10 + 1} ${Math.ceil(cells.length / MAP_COLUMNS) * 10 + 1}`;
  return html(
    "section",
    null,
    html("h2", null, "Indexes", map.per_cell > 1 && `, ${figure(map.per_cell)} to a square`),
    html("div", { class: "row legend" }, legend),
    svg("svg", { class: "map", viewBox: box, role: "img", "aria-label": "Map of indexes" }, cells),
    failed.length > 0 && row("Failed:", failed, unlisted > 0 && `and ${figure(unlisted)} more`),
  );
}
