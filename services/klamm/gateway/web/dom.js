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

// An element with a `data-key` stands for one thing, such as a job, and is only ever reused for
// that thing. Otherwise the focus could pass to another job's button when the rows shift.
function patchChildren(parent, wanted) {
  const had = Map.groupBy(parent.childNodes, kindOf);
  const nodes = [...wanted.childNodes].map((fresh) => {
    const old = had.get(kindOf(fresh))?.shift();
    if (old) patch(old, fresh);
    return old ?? fresh;
  });
  for (const unused of [...had.values()].flat()) unused.remove();
  const focused = document.activeElement;
  nodes.forEach((node, n) => {
    if (parent.childNodes[n] !== node) parent.insertBefore(node, parent.childNodes[n] ?? null);
  });
  // An element that is moved loses it.
  if (focused !== document.activeElement && focused?.isConnected)
    focused.focus({ preventScroll: true });
}

function kindOf(node) {
  return `${node.nodeName} ${node.dataset?.key ?? ""}`;
}

function patch(old, fresh) {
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

// `cellsOf` and `keyOf` each take one of the items. On a phone, each cell shows its title.
function table(titles, items, { cellsOf, keyOf, ifEmpty }) {
  if (!items.length) return faint(ifEmpty);
  const cell = (content, n) => html("td", { "data-title": titles[n] }, content);
  const row = (item) => html("tr", { "data-key": keyOf(item) }, cellsOf(item).map(cell));
  const head = html(
    "tr",
    null,
    titles.map((title) => html("th", null, title)),
  );
  return html("table", null, html("thead", null, head), html("tbody", null, items.map(row)));
}

function row(...children) {
  return html("div", { class: "row" }, children);
}

function panel(title, ...children) {
  return html(
    "section",
    { "aria-label": title, "data-key": title },
    html("h2", null, title),
    children,
  );
}

function say(id, text) {
  const line = document.getElementById(id);
  line.hidden = !text;
  if (line.textContent !== (text ?? "")) line.textContent = text ?? "";
}

function faint(...children) {
  return html("p", { class: "faint" }, children);
}

function state(name) {
  return html("span", { class: `state ${name}` }, name);
}

function button(label, onclick, isEnabled = true) {
  return html(
    "button",
    { type: "button", "data-key": label, onclick, disabled: !isEnabled },
    label,
  );
}

function link(path, query, ...children) {
  const href = `#${withQuery(path, query)}`;
  return html("a", { href, "data-key": href }, children);
}

function jobLink(id, text = id) {
  return link(`/jobs/${encodeURIComponent(id)}`, {}, text);
}

function tags(labels) {
  return Object.entries(labels).map(([name, value]) =>
    html("span", { class: "tag" }, `${name}=${value}`),
  );
}

// Puts " · " between those that are there.
function facts(...parts) {
  return parts.filter(Boolean).flatMap((part, n) => (n ? [" · ", part] : [part]));
}
