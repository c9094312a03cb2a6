const QUEUES_PER_PAGE = 10;
const SHORTEST_HISTORY_MS = 2 * 60_000;

function queuesView(view) {
  const list = html("div");
  view.root.append(
    html(
      "div",
      { class: "row" },
      html("h1", null, "Queues"),
      field(view, "search", "Search queues"),
    ),
    list,
  );
  view.keep(2000, async (get) => {
    const { queues } = await get("queues");
    const { cohorts } = queues.some((queue) => queue.cohort)
      ? await get("cohorts")
      : { cohorts: [] };
    const isIdle = ({ status }) =>
      !status.admitted_jobs && !status.waiting_jobs && !status.pending_jobs;
    queues.sort((a, b) => isIdle(a) - isIdle(b));
    const found = matching(view, queues);
    const note = `${figure(found.length)} in all, those with jobs first`;
    const [shown, more] = pageOf(view, found, QUEUES_PER_PAGE, note);
    const histories = (await get("queue-histories", { queue: shown.map((q) => q.name) })).queues;
    const lent = lending(queues, cohorts);
    const cards = shown.map((queue) =>
      queueCard(queue, own(histories, queue.name), lent.get(queue.name)),
    );
    show(list, cards, more, cohortsPanel(queues, cohorts, lent));
  });
}

function queueCard(queue, history, lent) {
  const { status } = queue;
  const about = facts(
    queue.cohort && `cohort ${queue.cohort}`,
    `weight ${queue.weight}`,
    queue.stop_policy !== "none" && "held",
    queue.private && "private",
  );
  const summary = html(
    "div",
    null,
    html("h2", null, link("/jobs", { queue: queue.name }, queue.name)),
    faint(about),
    html("p", null, jobCounts(queue)),
    status.resources.length ? faint("Quota held, also by jobs that wait for nodes") : null,
    status.resources.map((use) => quotaGauge(use, lent)),
    status.shares.map((share) => gauge(share.share, shareText(share))),
    status.budget.map((use) =>
      gauge(use.hours && use.left_hours / use.hours, budgetText(use), "succeeded"),
    ),
  );
  const charts = html("div", { class: "charts" }, history && queueCharts(history));
  return html(
    "section",
    { class: "queue", "aria-label": queue.name, "data-key": queue.name },
    summary,
    charts,
  );
}

function shareText({ pool, share, fair_share: fair, share_with_past_use: counted }) {
  const past = counted == null ? "" : `, ${percent(counted)} with past use`;
  return `${percent(share)} of pool ${pool}${past}, fair ${percent(fair)}`;
}

function budgetText({ resource, hours, left_hours: left, renews_at: renewsAt }) {
  const figures = `${amount(resource, left)} of ${amount(resource, hours)}`;
  return `${figures} ${resource}-hours left until ${renewsAt.slice(0, 10)}`;
}

function jobCounts({ name, status }) {
  const jobs = (state, count, what) =>
    link("/jobs", { queue: name, state }, `${figure(count)} ${what}`);
  const admitted = `${figure(status.admitted_jobs)} admitted`;
  // A projector of an earlier release does not count them.
  if (status.running_jobs == null) {
    return [admitted, ", ", jobs("queued", status.waiting_jobs, "waiting for quota")];
  }
  const running = jobs("running", status.running_jobs, "running");
  return [running, ", ", jobs("queued", status.pending_jobs, "waiting"), ", ", admitted];
}

function quotaGauge(use, lent) {
  const [used, name] = [quantity(use.used), resourceName(use)];
  const inUse = amount(use.resource, used);
  if (use.nominal == null) return gauge(0, `${inUse} ${name}, no limit`);
  const text = `${inUse} of ${amount(use.resource, quantity(use.nominal))} ${name}`;
  const trade = tradeOf(use, lent);
  return gauge(used && used / quantity(use.nominal), trade ? `${text}, ${trade}` : text);
}

function resourceName({ flavor, resource }) {
  return flavor ? `${resource} on ${flavor}` : resource;
}

function tradeOf({ flavor, resource, borrowed }, lent) {
  if (borrowed !== "0") return `${amount(resource, quantity(borrowed))} borrowed`;
  const given = lent.get(`${flavor}/${resource}`);
  return given ? `${amount(resource, given)} lent` : null;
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
