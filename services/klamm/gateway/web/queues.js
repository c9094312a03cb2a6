const QUEUES_PER_PAGE = 10;
const SHORTEST_HISTORY_MS = 2 * 60_000;

function queuesView(view) {
  const list = html("div");
  view.root.append(
    html("div", { class: "row" }, html("h1", null, "Queues"), field(view, "search", "Search queues")),
    list,
  );
  view.keep(2000, async (get) => {
    const search = (view.query.search ?? "").toLowerCase();
    const queues = (await get("queues")).queues.filter((q) => q.name.toLowerCase().includes(search));
    const isIdle = ({ status }) => !status.admitted_jobs && !status.waiting_jobs && !status.pending_jobs;
    queues.sort((a, b) => isIdle(a) - isIdle(b));
    const first = view.cursors.at(-1) ?? 0;
    const end = first + QUEUES_PER_PAGE;
    const cards = queues.slice(first, end).map(async (queue) => {
      return queueCard(queue, await get(`queues/${encodeURIComponent(queue.name)}/history`));
    });
    const note = `${figure(queues.length)} in all, those with jobs first`;
    const more = pager(view, end < queues.length ? end : null, ["Previous", "Next"], note);
    show(list, await Promise.all(cards), more);
  });
}

function queueCard(queue, history) {
  const { status } = queue;
  const facts = [
    queue.cohort && `cohort ${queue.cohort}`,
    `weight ${queue.weight}`,
    queue.stop_policy !== "none" && "held",
  ];
  const summary = html(
    "div",
    null,
    html("h2", null, link("/jobs", { queue: queue.name }, queue.name)),
    faint(facts.filter(Boolean).join(" · ")),
    html("p", null, jobCounts(queue)),
    status.resources.length ? faint("Quota held, also by jobs that wait for nodes") : null,
    status.resources.map(quotaGauge),
    status.shares.map((s) =>
      gauge(s.share, `${percent(s.share)} of pool ${s.pool}, fair ${percent(s.fair_share)}`),
    ),
  );
  const charts = html("div", { class: "charts" }, queueCharts(history));
  return html("section", { class: "queue", "aria-label": queue.name }, summary, charts);
}

function jobCounts({ name, status }) {
  const jobs = (state, count, what) => link("/jobs", { queue: name, state }, `${figure(count)} ${what}`);
  const admitted = `${figure(status.admitted_jobs)} admitted`;
  // A projector of an earlier release does not count them.
  if (status.running_jobs == null) {
    return [admitted, ", ", jobs("queued", status.waiting_jobs, "waiting for quota")];
  }
  const running = jobs("running", status.running_jobs, "running");
  return [running, ", ", jobs("queued", status.pending_jobs, "waiting"), ", ", admitted];
}

function quotaGauge({ flavor, resource, nominal, used, borrowed }) {
  const name = flavor ? `${resource} on ${flavor}` : resource;
  const [inUse, lent] = [used, borrowed].map((text) => amount(resource, quantity(text)));
  if (nominal == null) return gauge(0, `${inUse} ${name}, no limit`);
  const text = `${inUse} of ${amount(resource, quantity(nominal))} ${name}`;
  const fraction = quantity(used) && quantity(used) / quantity(nominal);
  return gauge(fraction, borrowed === "0" ? text : `${text}, ${lent} borrowed`);
}

function queueCharts({ now: present, nominal, used, shares }) {
  const until = Date.parse(present);
  const starts = [used, ...Object.values(shares)].flatMap((samples) => samples.slice(0, 1));
  const from = Math.min(until - SHORTEST_HISTORY_MS, ...starts.map((s) => Date.parse(s.time)));
  const points = (samples, name) =>
    samples.map(({ time, values }) => [Date.parse(time), own(values, name) ?? 0]);
  const resources = Object.keys(nominal).length ? Object.keys(nominal) : ["cpu"];
  return [
    resources.map((name) => {
      const limit = own(nominal, name);
      const title = limit == null ? `Use of ${name}` : `Use of ${name}, and the quota`;
      const format = (value) => amount(name, value);
      return stepChart(title, points(used, name), { from, until, limit, format });
    }),
    Object.entries(shares).map(([pool, samples]) => {
      const frame = { from, until, least: 1, format: percent };
      return stepChart(`Share of pool ${pool}`, points(samples, "share"), frame);
    }),
  ];
}
