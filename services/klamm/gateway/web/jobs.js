const JOBS_PER_PAGE = 50;
const JOB_STATES = ["queued", "running", "suspended", "succeeded", "failed", "cancelled"];

function jobsView(view) {
  const list = html("section");
  const states = [["", "Any state"], ...JOB_STATES.map((name) => [name, name])];
  view.root.append(
    html(
      "div",
      { class: "row" },
      html("h1", null, "Jobs"),
      field(view, "search", "Search id or label=value"),
      field(view, "queue", "Queue"),
      field(view, "state", "State", states),
    ),
    list,
  );
  let shownFor = null;
  view.keep(1500, async (get) => {
    const query = { ...jobFilter(view.query), before: view.cursors.at(-1) };
    const asked = JSON.stringify(query);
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
    show(list, jobsTable(jobs), pager(view, query.before, ["Newer", "Older"], ""));
  });
}

// A word with = is a label, since few ids have one. In quotes, it is a part of the id.
function jobFilter({ search = "", queue = "", state: wanted }) {
  const words = search.split(/\s+/).filter(Boolean);
  const label = words.filter((word) => word.includes("=") && !word.startsWith('"'));
  const part = words.filter((word) => !label.includes(word)).join(" ");
  return { label, search: part.replaceAll('"', ""), queue: queue.trim(), state: wanted };
}

function jobsTable(jobs) {
  const rows = jobs.map((job) => [
    jobLink(job.id),
    job.queue,
    state(job.state),
    progress(job),
    job.failed ? figure(job.failed) : "",
    ago(job.created_at),
    tags(job.labels),
    job.message,
  ]);
  const titles = ["Id", "Queue", "State", "Done", "Failed", "Created", "Labels", "Note"];
  return table(titles, rows, "No job matches.");
}

function progress({ succeeded, completions }) {
  const text = `${figure(succeeded)}/${figure(completions)}`;
  return gauge(completions ? succeeded / completions : 1, text, "succeeded");
}
