const JOBS_PER_PAGE = 50;
const COMMANDS_PER_REQUEST = 1000;
const APPLIES = {
  Suspend: (job) => job.state !== "suspended",
  Resume: (job) => job.state === "suspended" || job.reason === "Stopping",
  Cancel: () => true,
};

function jobsView(view) {
  const [list, bulk, total] = [html("div"), html("div", { class: "row" }), faint()];
  const filter = html("div", { class: "row filter" }, jobFilterFields(view));
  view.root.append(row(html("h1", null, "Jobs"), bulk), filter, html("section", null, list, total));

  let [shownFor, countedFor] = [null, null];
  view.keep(1500, async (get) => {
    const asked = JSON.stringify([view.query, view.cursors]);
    if (countedFor !== JSON.stringify(view.query)) show(total, "Counting…");
    const query = { ...(await jobFilter(get, view.query)), before: view.cursors.at(-1) };
    const jobs = [];
    // The gateway looks at a bounded number of jobs for each request.
    do {
      const page = await get("jobs", { ...query, limit: JOBS_PER_PAGE - jobs.length });
      jobs.push(...page.jobs);
      query.before = page.next;
      if (shownFor !== asked && page.next != null) {
        show(list, jobs.length > 0 && jobsTable(jobs), faint("Searching older jobs…"));
      }
    } while (query.before != null && jobs.length < JOBS_PER_PAGE);
    shownFor = asked;
    view.leaveIfEmpty(jobs);
    show(list, jobsTable(jobs), pager(view, query.before, ["Newer", "Older"]));
    const isFiltered = Object.keys(view.query).length > 0 && caller.role !== "read";
    show(bulk, isFiltered && Object.keys(APPLIES).map((verb) => bulkAction(view, verb)));
  });

  view.keep(5000, async (get) => {
    const [asked, query] = [JSON.stringify(view.query), await jobFilter(get, view.query)];
    const found =
      (await get("jobs", { ...query, limit: 1 })).total ?? (await countJobs(get, query));
    countedFor = asked;
    show(total, `${count(found, "job")} in all`);
  });
}

// Only a look at every job can tell how many pass a filter.
async function countJobs(get, query) {
  let [found, before] = [0, null];
  do {
    const page = await get("job-count", { ...query, before });
    [found, before] = [found + page.count, page.next];
  } while (before != null);
  return found;
}

function jobsTable(jobs) {
  const titles = [
    "Id",
    "Queue",
    "User",
    "State",
    "Done",
    "Failed attempts",
    "Created",
    "Finished",
    "Labels",
    "Note",
  ];
  const cellsOf = (job) => [
    jobLink(job.id),
    job.queue,
    job.user,
    state(job.state),
    doneGauge(job),
    job.failed ? figure(job.failed) : null,
    ago(job.created_at),
    ago(job.finished_at),
    tags(job.labels),
    job.message,
  ];
  return table(titles, jobs, { cellsOf, keyOf: (job) => job.uid, ifEmpty: "No job matches." });
}

function doneGauge({ succeeded, completions }) {
  const text = `${figure(succeeded)}/${figure(completions)}`;
  return gauge(completions ? succeeded / completions : 1, text, "succeeded");
}

// It acts on just the jobs that the user was asked about, whatever comes to match meanwhile.
function bulkAction(view, verb) {
  const work = async () => {
    const jobs = (await unfinishedJobs({ ...view.query })).filter(APPLIES[verb]);
    if (!jobs.length) return `No job that matches is for you to ${verb.toLowerCase()}.`;
    const queues = [...new Set(jobs.map((job) => job.queue))];
    const where = queues.length > 3 ? count(queues.length, "queue") : queues.join(", ");
    if (!confirm(`${verb} ${count(jobs.length, "job")} of ${where}?`)) return null;
    const results = [];
    for (let first = 0; first < jobs.length; first += COMMANDS_PER_REQUEST) {
      notify(`${verb}: ${figure(first)} of ${count(jobs.length, "job")}…`, 0);
      const some = jobs.slice(first, first + COMMANDS_PER_REQUEST);
      const body = some.map(({ id, uid }) => ({ type: verb.toLowerCase(), id, uid }));
      results.push(...(await send("commands", { body })).results);
    }
    const byType = Map.groupBy(results, ({ type }) => type.replace("not_found", "gone"));
    return [...byType].map(([type, its]) => `${count(its.length, "job")}: ${type}`).join(", ");
  };
  return action(view, `${verb} all`, work, { isAllowed: true });
}

async function unfinishedJobs(fields) {
  const get = async (path, query) => (await call("GET", path, { query })).body;
  const query = { ...(await jobFilter(get, fields)), limit: COMMANDS_PER_REQUEST };
  query.state ??= ["queued", "running", "suspended"];
  const jobs = [];
  do {
    const page = await get("jobs", query);
    jobs.push(...page.jobs.filter((job) => !job.finished_at && mayControl(job.queue, job.user)));
    query.before = page.next;
  } while (query.before != null);
  return jobs;
}
