const VIEWS = {
  queues: queuesView,
  jobs: jobsView,
  schedules: schedulesView,
  nodes: nodesView,
  usage: usageView,
};
const VIEWS_OF_ONE = { jobs: jobView, pipelines: pipelineView };
const SIGN_IN_RETRY_MS = 1000;

function clear(trouble) {
  current?.stop();
  current = null;
  say("trouble", trouble);
  say("lag", null);
  document.querySelector("main").replaceChildren();
}

// Takes a token, or the whole link that `klamm web` prints.
function keepToken(text) {
  const [, inLink] = text.trim().split("#token=");
  const token = inLink ? new URLSearchParams(`token=${inLink}`).get("token") : text.trim();
  // A browser would refuse to send any other character.
  sessionStorage.setItem(TOKEN_KEY, token.replace(/[^ -~]/g, "?"));
  caller = null;
}

function askForToken(trouble) {
  clear(trouble);
  notify(null);
  caller = null;
  sessionStorage.removeItem(TOKEN_KEY);
  show(document.getElementById("who"));
  const words = { "aria-label": "Token", placeholder: "Token or link" };
  const input = html("input", { ...words, type: "password", autocomplete: "off" });
  const onsubmit = (event) => {
    event.preventDefault();
    keepToken(input.value);
    route();
  };
  const form = html("form", { class: "row", onsubmit }, input, html("button", null, "Sign in"));
  const hint = faint("Paste your token, or the link that `klamm web` prints.");
  document
    .querySelector("main")
    .append(html("section", null, html("h2", null, "Sign in"), form, hint));
  input.focus();
}

// Only the gateway's word that it does not know a token makes the page forget it.
async function signIn() {
  while (!caller && sessionStorage.getItem(TOKEN_KEY)) {
    try {
      caller = (await call("GET", "token")).body;
    } catch (error) {
      if (error.status === 401) return askForToken("That token is not known.");
      clear("Klamm cannot be reached just now. The page keeps trying.");
      await pause(SIGN_IN_RETRY_MS);
    }
  }
  if (!caller) return askForToken();
  const out = html("button", { class: "plain", onclick: () => askForToken() }, "Sign out");
  show(document.getElementById("who"), `${caller.name} (${caller.role}) · `, out);
}

async function route(event) {
  if (location.hash.startsWith("#token=")) {
    keepToken(location.hash);
    const before = event?.oldURL ? new URL(event.oldURL).hash : "";
    history.replaceState(null, "", before.startsWith("#/") ? before : "#/queues");
  }
  await signIn();
  if (caller) openView(location.hash.slice(1));
}

function openView(address) {
  clear();
  const [path, ...query] = address.split("?");
  const [, asked, encoded] = path.split("/");
  // Unlike `decodeURIComponent`, this makes something of any text.
  const id =
    encoded && new URLSearchParams(`id=${encoded.replace(/[+&]/g, encodeURIComponent)}`).get("id");
  const ofOne = id && own(VIEWS_OF_ONE, asked);
  const name = ofOne ? "jobs" : Object.hasOwn(VIEWS, asked) ? asked : "queues";
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#/${name}` ? "page" : null;
  }
  document.title = `${ofOne ? id : name} · Klamm`;
  current = new View(ofOne ? path : `/${name}`, new URLSearchParams(query.join("?")));
  (ofOne || VIEWS[name])(current, id);
  current.refresh();
}

addEventListener("hashchange", route);
document.addEventListener("visibilitychange", () => current?.refresh());
setInterval(() => document.hidden || current?.warn(), 1000);
route();
