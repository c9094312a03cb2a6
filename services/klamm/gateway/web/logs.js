// Follows the output of the attempt that `view.query` names: by default, an index's latest.
function logPanel(view, path) {
  const title = html("h2", null, "Log");
  const text = html("pre", { tabindex: 0, "aria-label": "Log" });
  let shown = {};

  view.keep(1000, async (get) => {
    const { index = 0, attempt } = view.query;
    let page;
    do {
      const start = shown.index === index ? shown.next : 0;
      try {
        page = await get(`${path}/logs`, { index, attempt, start });
      } catch (error) {
        if (error.status !== 404) throw error;
        shown = {};
        show(title, `Log of index ${index}`);
        return text.replaceChildren(html("span", { class: "faint" }, "No attempt has started."));
      }
      if (start && page.number !== shown.number) {
        // Another attempt's, and not from its start.
        shown = {};
        continue;
      }
      const isAtEnd = text.scrollTop + text.clientHeight >= text.scrollHeight - 8;
      if (!start) text.replaceChildren();
      if (page.text) text.append(page.text);
      if (isAtEnd) text.scrollTop = text.scrollHeight;
      shown = { index, number: page.number, next: page.next };
      show(title, `Log of index ${page.index}, attempt ${page.number}`, !page.ended && " (live)");
    } while (page.more || !shown.number);
  });
  return html("section", null, title, text);
}
