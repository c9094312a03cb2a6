const VIEWS = { queues: queuesView, jobs: jobsView, nodes: nodesView, usage: usageView };
const TYPING_PAUSE_MS = 150;
// A refresh that is slow, as a search of many jobs is, takes at most this share of the time.
const BUSY_SHARE = 0.1;

let current = null;

// One page, with the loops that keep it up to date.
class View {
  root = document.querySelector("main");
  cursors = [];
  #loops = [];
  #round = new AbortController();
  #troubles = new Map();

  constructor(path, query) {
    this.path = path;
    this.query = query;
  }

  keep(everyMs, update) {
    this.#loops.push([everyMs, update]);
  }

  // Sets one field of the query, and drops those that depended on it.
  choose(name, value, ...stale) {
    this.query[name] = value === "" ? undefined : value;
    for (const other of stale) delete this.query[other];
    this.cursors = [];
    history.replaceState(null, "", `#${withQuery(this.path, this.query)}`);
    this.refresh(TYPING_PAUSE_MS);
  }

  // Answers that are still on their way are dropped, since they are to an older question.
  refresh(afterMs = 0) {
    if (this !== current) return;
    this.stop();
    const { signal } = (this.#round = new AbortController());
    for (const loop of this.#loops) setTimeout(() => this.#run(...loop, signal), afterMs);
  }

  stop() {
    this.#round.abort();
  }

  async #run(everyMs, update, signal) {
    if (signal.aborted || document.hidden) return;
    const beganAt = performance.now();
    try {
      await update(async (path, query) => {
        const answer = await call("GET", path, query, signal);
        signal.throwIfAborted();
        return answer;
      });
      this.#troubles.delete(update);
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === 401) return askForToken(error.message);
      const cause = error instanceof Refusal ? error.message : `no update came (${error.message})`;
      this.#troubles.set(update, cause);
    }
    say("trouble", this.#troubles.values().next().value);
    const pauseMs = Math.min(30_000, (performance.now() - beganAt) / BUSY_SHARE);
    setTimeout(() => this.#run(everyMs, update, signal), Math.max(everyMs, pauseMs));
  }
}

function clear(trouble) {
  current?.stop();
  current = null;
  say("trouble", trouble);
  say("notice", null);
  document.querySelector("main").replaceChildren();
}

function askForToken(trouble) {
  clear(trouble);
  caller = null;
  sessionStorage.removeItem(TOKEN_KEY);
  show(document.getElementById("who"));
  const words = { "aria-label": "Token", placeholder: "Token" };
  const input = html("input", { ...words, type: "password", autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem(TOKEN_KEY, input.value.trim());
    route();
  };
  const form = html("form", { class: "row", onsubmit }, input, html("button", null, "Sign in"));
  const hint = faint("`klamm web` prints a link that holds your token.");
  document.querySelector("main").append(html("section", null, html("h2", null, "Sign in"), form, hint));
  input.focus();
}

async function signIn() {
  if (location.hash.startsWith("#token=")) {
    sessionStorage.setItem(TOKEN_KEY, new URLSearchParams(location.hash.slice(1)).get("token"));
    history.replaceState(null, "", "#/queues");
    caller = null;
  }
  if (!sessionStorage.getItem(TOKEN_KEY)) return askForToken();
  try {
    caller ??= await call("GET", "token");
  } catch (error) {
    return askForToken(error.status === 401 ? "That token is not known." : error.message);
  }
  const out = html("button", { class: "plain", onclick: () => askForToken() }, "Sign out");
  show(document.getElementById("who"), `${caller.name} (${caller.role}) · `, out);
}

async function route() {
  await signIn();
  if (!caller) return;
  clear();
  const address = new URL(location.hash.slice(1), "http://page");
  const [, asked, id] = address.pathname.split("/");
  const name = Object.hasOwn(VIEWS, asked) ? asked : "queues";
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#/${name}` ? "page" : null;
  }
  const jobId = name === "jobs" && id ? decodeURIComponent(id) : null;
  document.title = `${jobId ?? name} · Klamm`;
  current = new View(jobId ? address.pathname : `/${name}`, Object.fromEntries(address.searchParams));
  (jobId ? jobView : VIEWS[name])(current, jobId);
  current.refresh();
}

addEventListener("hashchange", route);
document.addEventListener("visibilitychange", () => current?.refresh());
route();
