// The fields above the list of jobs, and the question to the gateway that they stand for.

const JOB_STATES = ["queued", "running", "suspended", "succeeded", "failed", "cancelled"];
const AGES = {
  "1h": ["hour", 1],
  "1d": ["day", 24],
  "7d": ["week", 7 * 24],
  "30d": ["30 days", 30 * 24],
};
// More would not fit in the address of a request.
const MOST_QUEUES_MEANT = 100;

function jobFilterFields(view) {
  const ages = (what) => {
    const recent = Object.entries(AGES).map(([value, [words]]) => [
      value,
      `${what} in the last ${words}`,
    ]);
    return { choices: [["", `${what} at any time`], ...recent] };
  };
  return [
    field(view, "search", "Search id or label=value"),
    field(view, "queue", "Queue"),
    field(view, "user", "User"),
    field(view, "node", "Node"),
    field(view, "state", "State", {
      choices: [["", "Any state"], ...JOB_STATES.map((s) => [s, s])],
    }),
    field(view, "since", "Submitted", ages("Submitted")),
    field(view, "finished", "Finished", ages("Finished")),
  ];
}

async function jobFilter(get, query) {
  const [queue, user, node] = [query.queue, query.user, query.node].map((text) => text?.trim());
  const names = queue ? (await get("queues")).queues.map(({ name }) => name) : [];
  const meant = queue ? (await queuesMeant(get, queue, names)).slice(0, MOST_QUEUES_MEANT) : [];
  const back = (age) => own(AGES, age) && new Date(now() - AGES[age][1] * HOUR_MS).toISOString();
  return {
    ...searchFilter(query.search ?? ""),
    // A job may wait for a queue that does not exist.
    queue: meant.length ? meant : queue,
    user,
    node,
    state: query.state,
    since: back(query.since),
    finished_since: back(query.finished),
  };
}

// A part of the id comes first. Each word with = begins a label, whose value may have spaces.
// Quotes end a value, and make a word with = a part of the id.
function searchFilter(search) {
  const [start, ...pairs] = ` ${search.trim()}`.split(/\s+(?=[^\s"=]+=)/);
  const read = pairs.map(
    (pair) => /^([^=]+=)"([^"]*)"?(.*)$/.exec(pair)?.slice(1) ?? [pair, "", ""],
  );
  const part = [start, ...read.map(([, , rest]) => rest)].join(" ").trim();
  return { label: read.map(([name, value]) => name + value), search: part.replaceAll('"', "") };
}
