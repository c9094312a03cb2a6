// The token is kept for this tab only, and is never a cookie: a cookie would also go to every
// other port of the gateway's host, where jobs may listen.
const TOKEN_KEY = "klamm-token";

const READ_TIMEOUT_MS = 10_000;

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

async function call(method, path, { query, body, signal, timeoutMs = READ_TIMEOUT_MS } = {}) {
  const signals = [signal, AbortSignal.timeout(timeoutMs)].filter(Boolean);
  const request = {
    method,
    headers: { Authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}` },
    body: body && JSON.stringify(body),
    signal: AbortSignal.any(signals),
  };
  let response, text;
  try {
    // Relative, for a proxy that serves the gateway under a path.
    response = await fetch(withQuery(`v1/${path}`, query), request);
    text = await response.text();
  } catch {
    throw new Refusal(null, "the gateway does not answer");
  }
  if (response.status === 429) {
    // Nothing was done, so even a command is safe to send again.
    await pause(
      1000 * (Number(response.headers.get("Retry-After")) || 1) * (1 + Math.random() / 2),
    );
    return call(method, path, { query, body, signal, timeoutMs });
  }
  if (!response.ok) throw new Refusal(response.status, causeIn(text) ?? `HTTP ${response.status}`);
  const aheadMs = Date.now() - Date.parse(response.headers.get("Date"));
  // That header is coarse, so only a clear difference counts.
  clockAheadMs = Math.abs(aheadMs) > 5000 ? aheadMs : 0;
  return { body: JSON.parse(text), lag: response.headers.get("Klamm-Lag") };
}

function causeIn(text) {
  try {
    const { detail, message } = JSON.parse(text);
    return [detail, message].find((cause) => typeof cause === "string");
  } catch {
    return null;
  }
}

function pause(ms) {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

function mayControl(queue, user) {
  const isOwn = caller.queues.includes(queue) && [null, undefined, user].includes(caller.user);
  return caller.role === "admin" || (caller.role === "submit" && isOwn);
}

// The queues that a user may mean: the one with that name or alias, or else all that are like it.
async function queuesMeant(get, text, names) {
  const { aliases } = await get("aliases");
  const known = [...aliases.map(({ name, queue }) => [name, queue]), ...names.map((n) => [n, n])];
  const exact = known.find(([name]) => name === text);
  const like = known.filter(([name]) => name.toLowerCase().includes(text.toLowerCase()));
  return [...new Set((exact ? [exact] : like).map(([, queue]) => queue))];
}
