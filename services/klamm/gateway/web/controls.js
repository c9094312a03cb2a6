// The fields and the buttons that change a view's address.

function field(view, name, label, { choices, type = "search" } = {}) {
  const attributes = { "aria-label": label, oninput: () => view.choose({ [name]: input.value }) };
  const options = choices?.map(([value, text]) => html("option", { value }, text));
  const input = choices
    ? html("select", attributes, options)
    : html("input", { ...attributes, type, placeholder: label, title: label });
  input.value = view.query[name] ?? choices?.[0][0] ?? "";
  return input;
}

// For pages that are reached by a cursor. `view.cursors` has those that led here.
function pager(view, next, [back, forth], note) {
  const { cursors } = view;
  const isPaged = cursors.length > 0 || next != null;
  return html(
    "div",
    { class: "row pager" },
    isPaged && button(back, () => view.turnTo(cursors.slice(0, -1)), cursors.length > 0),
    isPaged && button(forth, () => view.turnTo([...cursors, next]), next != null),
    html("span", { class: "faint" }, facts(isPaged && `Page ${cursors.length + 1}`, note)),
  );
}

// For a list that the gateway gives whole.
function pageOf(view, items, size, note) {
  const first = Number(view.cursors.at(-1)) || 0;
  const shown = items.slice(first, first + size);
  view.leaveIfEmpty(shown);
  const next = first + size < items.length ? first + size : null;
  return [shown, pager(view, next, ["Previous", "Next"], note)];
}

function matching(view, items) {
  const search = (view.query.search ?? "").trim().toLowerCase();
  return items.filter(({ name }) => name.toLowerCase().includes(search));
}
