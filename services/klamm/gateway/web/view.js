const TYPING_PAUSE_MS = 150;
// A round of many requests, as a search of many jobs is, rests for this long for each.
const REST_PER_REQUEST_MS = 300;
// Figures that are overdue by this long are called old.
const PATIENCE_MS = 3000;

let current = null;

// One page, with the loops that keep it up to date. All that a user has chosen is in its address.
class View {
  root = document.querySelector("main");
  #loops = [];
  #round = new AbortController();

  constructor(path, parameters) {
    this.path = path;
    this.cursors = parameters.getAll("after");
    this.query = Object.fromEntries([...parameters].filter(([name]) => name !== "after"));
  }

  // `update` gets a function that reads from the gateway.
  keep(everyMs, update) {
    const at = performance.now();
    this.#loops.push({ everyMs, update, shownAt: null, dueAt: at, trouble: null, lag: null });
  }

  // Sets fields of the query, and goes back to the first page.
  choose(fields) {
    for (const [name, value] of Object.entries(fields)) {
      if (value == null || value === "") delete this.query[name];
      else this.query[name] = String(value);
    }
    this.#go("replaceState", [], TYPING_PAUSE_MS);
  }

  turnTo(cursors) {
    this.#go("pushState", cursors);
  }

  // What was on a later page may have been deleted.
  leaveIfEmpty(items) {
    if (!items.length && this.cursors.length) this.#go("replaceState", this.cursors.slice(0, -1));
  }

  // Answers that are still on their way are dropped, since they are to an older question.
  refresh(afterMs = 0) {
    if (this !== current) return;
    this.stop();
    const { signal } = (this.#round = new AbortController());
    for (const loop of this.#loops) {
      loop.dueAt = Math.min(loop.dueAt, performance.now() + afterMs);
      setTimeout(() => this.#run(loop, signal), afterMs);
    }
  }

  stop() {
    this.#round.abort();
  }

  warn() {
    const at = performance.now();
    const late = this.#loops.filter((loop) => loop.trouble || at > loop.dueAt + PATIENCE_MS);
    const cause = late.find((loop) => loop.trouble)?.trouble ?? "the gateway is slow to answer";
    const ages = late.flatMap((loop) => (loop.shownAt == null ? [] : [at - loop.shownAt]));
    const what = ages.length
      ? `These figures are ${span(Math.max(...ages))} old`
      : "Nothing has come yet";
    say("trouble", late.length ? `${what}: ${cause}.` : null);
    const lag = this.#loops.find((loop) => loop.lag)?.lag;
    const behind = lag?.split(", ").map((pair) => `the ${pair.replace("=", " is ")} s behind`);
    say("lag", lag && `This page may be out of date: ${behind.join(", ")}.`);
  }

  #go(how, cursors, afterMs = 0) {
    this.cursors = cursors;
    history[how](null, "", `#${withQuery(this.path, { ...this.query, after: cursors })}`);
    this.refresh(afterMs);
  }

  async #run(loop, signal) {
    if (signal.aborted || document.hidden) return;
    let [requests, lag] = [0, null];
    const get = async (path, query) => {
      const answer = await call("GET", path, { query, signal });
      signal.throwIfAborted();
      requests += 1;
      lag ??= answer.lag;
      loop.dueAt = performance.now();
      return answer.body;
    };
    try {
      await loop.update(get);
      Object.assign(loop, { shownAt: performance.now(), trouble: null, lag });
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === 401) return askForToken("That token is no longer known.");
      loop.trouble = error.message;
      if (!(error instanceof Refusal)) reportError(error);
    }
    const restMs = Math.max(loop.everyMs, requests * REST_PER_REQUEST_MS);
    loop.dueAt = performance.now() + restMs;
    if (this === current) this.warn();
    setTimeout(() => this.#run(loop, signal), restMs);
  }
}
