// The token is kept for this tab only, and is never a cookie: a cookie would also go to every
// other port of the gateway's host, where jobs may listen.
const TOKEN_KEY = "klamm-token";

let caller = null;
let clockAheadMs = 0;

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// By the gateway's clock, so that a countdown is right on a machine whose own is not.
function now() {
  return Date.now() - clockAheadMs;
}

function withQuery(path, query = {}) {
  const pairs = Object.entries(query).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value == null || value === "" ? [] : [[name, value]])),
  );
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

async function call(method, path, query, signal) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}` };
  // Relative, for a proxy that serves the gateway under a path.
  const response = await fetch(withQuery(`v1/${path}`, query), { method, headers, signal });
  const aheadMs = Date.now() - Date.parse(response.headers.get("Date"));
  // That header is coarse, so only a clear difference counts.
  clockAheadMs = Math.abs(aheadMs) > 5000 ? aheadMs : 0;
  say("lag", describeLag(response.headers.get("Klamm-Lag")));
  const body = await response.json().catch(() => ({}));
  if (!response.ok) {
    throw new Refusal(response.status, body.detail ?? body.message ?? `HTTP ${response.status}`);
  }
  return body;
}

function describeLag(header) {
  if (!header) return null;
  const late = header.split(", ").map((pair) => `${pair.replace("=", " is ")} s behind`);
  return `This page may be out of date: ${late.join(", ")}.`;
}

function mayUse(queue) {
  return caller.role === "admin" || caller.queues.includes(queue);
}

function say(id, text) {
  const line = document.getElementById(id);
  line.hidden = !text;
  line.textContent = text ?? "";
}

// A button that sends a command, after a question if it has one.
function action(view, label, { path, query, question, isAllowed }) {
  const send = async () => {
    if (question && !confirm(question)) return;
    try {
      const result = await call("POST", path, query);
      say("notice", `${result.job_id ?? result.node}: ${result.type.replace("node_", "")}`);
    } catch (error) {
      say("notice", `${label} failed: ${error.message}`);
    }
    view.refresh();
  };
  return button(label, send, isAllowed);
}
