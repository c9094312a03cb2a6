// Elements are only ever made by these functions, so users' text is never read as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node[name] = value;
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Changes only what differs, so that an update takes away neither the focus nor a selection.
function show(parent, ...children) {
  patchChildren(parent, html("div", null, children));
}

function patchChildren(parent, wanted) {
  const had = [...parent.childNodes];
  const fresh = [...wanted.childNodes];
  fresh.forEach((node, n) => (had[n] ? patch(had[n], node) : parent.append(node)));
  had.slice(fresh.length).forEach((node) => node.remove());
}

function patch(old, fresh) {
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  old.onclick = fresh.onclick;
  patchChildren(old, fresh);
}

function table(titles, rows, ifEmpty) {
  if (!rows.length) return faint(ifEmpty);
  return html(
    "table",
    null,
    html("thead", null, html("tr", null, titles.map((title) => html("th", null, title)))),
    html("tbody", null, rows.map((row) => html("tr", null, row.map((c) => html("td", null, c))))),
  );
}

function faint(...children) {
  return html("p", { class: "faint" }, children);
}

function state(name) {
  return html("span", { class: `state ${name}` }, name);
}

function button(label, onclick, isEnabled = true) {
  return html("button", { type: "button", onclick, disabled: !isEnabled }, label);
}

function link(path, query, ...children) {
  return html("a", { href: `#${withQuery(path, query)}` }, children);
}

function jobLink(id) {
  return link(`/jobs/${encodeURIComponent(id)}`, {}, id);
}

function tags(labels) {
  return Object.entries(labels).map(([name, value]) =>
    html("span", { class: "tag" }, `${name}=${value}`),
  );
}

// A field of a view's filter. It is kept in the address, so that a view can be linked to.
function field(view, name, label, choices) {
  const attributes = { "aria-label": label, oninput: () => view.choose(name, input.value) };
  const options = choices?.map(([value, text]) => html("option", { value }, text));
  const input = choices
    ? html("select", attributes, options)
    : html("input", { ...attributes, type: "search", placeholder: label });
  input.value = view.query[name] ?? choices?.[0][0] ?? "";
  return input;
}

// Buttons for pages that are reached by a cursor. `view.cursors` has those that led here.
function pager(view, next, [back, forth], note) {
  const turn = (cursors) => () => {
    view.cursors = cursors;
    view.refresh();
  };
  const isPaged = view.cursors.length > 0 || next != null;
  return html(
    "div",
    { class: "row pager" },
    isPaged && button(back, turn(view.cursors.slice(0, -1)), view.cursors.length > 0),
    isPaged && button(forth, turn([...view.cursors, next]), next != null),
    html("span", { class: "faint" }, note),
  );
}
