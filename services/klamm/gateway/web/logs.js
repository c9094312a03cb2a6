// Sequences that set a colour, a title or the cursor, also one that is not complete yet.
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]?|[\]_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~]?)/g;
const CONTROLS = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]/g;

// As a terminal would leave it: of a line that was written over, only the last version.
function asShown(text) {
  const lines = text.replace(ESCAPES, "").replace(CONTROLS, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

// Follows the output of the attempt that `view.query` names: by default, an index's latest.
// `subject` has the job and its lowest index, once they are known.
function logPanel(view, path, subject) {
  const title = html("h2", null, "Log");
  const text = html("pre", { tabindex: 0, "aria-label": "Log" });
  let shown = {};

  const add = (page, isFirst) => {
    const isAtEnd = text.scrollTop + text.clientHeight >= text.scrollHeight - 8;
    if (isFirst) text.replaceChildren("");
    // The last node is the unfinished line, which may yet be written over.
    const fresh = (isFirst ? "" : shown.unfinished) + page.text;
    const end = fresh.lastIndexOf("\n") + 1;
    if (end) text.lastChild.before(asShown(fresh.slice(0, end)));
    if (page.text) text.lastChild.data = asShown(fresh.slice(end));
    if (isAtEnd) text.scrollTop = text.scrollHeight;
    return fresh.slice(end);
  };

  view.keep(1000, async (get) => {
    if (!subject.job) return;
    const { uid } = subject.job;
    const { index = String(subject.lowestIndex), attempt } = view.query;
    const about = `${uid} ${index}`;
    let page;
    do {
      const start = shown.about === about ? shown.next : 0;
      try {
        page = await get(`${path}/logs`, { uid, index, attempt, start });
      } catch (error) {
        if (![404, 422].includes(error.status)) throw error;
        shown = {};
        show(title, `Log of index ${index}`);
        return text.replaceChildren(html("span", { class: "faint" }, "No attempt has started."));
      }
      if (start && page.number !== shown.number) {
        // Another attempt's, and not from its start.
        shown = {};
        continue;
      }
      shown = { about, number: page.number, next: page.next, unfinished: add(page, !start) };
      show(title, `Log of index ${page.index}, attempt ${page.number}`, !page.ended && " (live)");
    } while (page.more || !shown.number);
  });

  const oninput = () =>
    view.choose({ index: /^\d+$/.test(input.value) ? input.value : null, attempt: null });
  const input = html("input", {
    type: "number",
    min: 0,
    "aria-label": "Index",
    placeholder: "Index",
    oninput,
  });
  // The map and the tables choose an index too.
  view.keep(500, () => input === document.activeElement || (input.value = view.query.index ?? ""));
  return html("section", null, row(title, input), text);
}
