const ATTEMPTS_IN_TIMELINE = 500;
const RESULTS_SHOWN = 20;
const LONGEST_RESULT = 2000;

function jobView(view, id) {
  const path = `jobs/${encodeURIComponent(id)}`;
  const [head, why, map, over, more] = Array.from({ length: 5 }, () => html("div"));
  const attempts = html("section");
  // What the first loop has found, for the others.
  const subject = { job: null, spec: null, lowestIndex: 0, waits: false };
  const lower = html("div", { class: "columns" }, attempts, logPanel(view, path, subject));
  const body = html("div", { hidden: true }, why, map, lower, over, more);
  view.root.append(head, body);

  view.keep(1000, async (get) => {
    const page = { from_index: chosenIndex(view), attempts_from: view.cursors.at(-1) };
    const job = await get(path, { ...page, attempts: ATTEMPTS_PER_PAGE }).catch((error) => {
      if (error.status !== 404) throw error;
    });
    if (subject.job && subject.job.uid !== job?.uid) {
      // Nothing of the deleted job may be taken for another's.
      notify(`Job ${id} was deleted${job ? ", and this is a new job with its id" : ""}.`);
      history.replaceState(null, "", `#${view.path}`);
      return openView(view.path);
    }
    if (!job)
      return show(
        head,
        html("h1", null, id),
        faint("There is no such job. It may have been deleted."),
      );
    subject.spec ??= await get(`${path}/spec`, { uid: job.uid });
    const indexes = await get(`${path}/indexes`, { uid: job.uid });
    const isNew = !subject.job;
    const waits =
      !job.finished_at &&
      (job.state !== "running" || sum(indexes.live) > job.running || sum(indexes.waiting) > 0);
    Object.assign(subject, { job, lowestIndex: lowestIndex(indexes), waits });
    body.hidden = false;
    show(head, jobHead(view, path, job, subject.spec));
    show(map, html("div", { class: "columns" }, indexMap(view, indexes), followUps(job)));
    show(attempts, attemptsTable(view, job));
    if (!waits) show(why);
    if (isNew) view.refresh();
  });

  view.keep(2000, async (get) => {
    if (!subject.waits) return;
    const { text, estimated_start_at: at } = await get(`${path}/explanation-text`, {
      uid: subject.job.uid,
    });
    const estimate = at && html("p", null, "Expected to start: ", countdown(at));
    show(
      why,
      subject.waits && panel("Why it waits", estimate, html("div", { class: "text" }, text)),
    );
  });

  view.keep(3000, async (get) => {
    if (!subject.job) return;
    const { uid, succeeded } = subject.job;
    const whole = await get(path, { uid, from_index: 0, attempts: ATTEMPTS_IN_TIMELINE });
    const results =
      succeeded > 0 &&
      (await get(`${path}/results`, { uid, from_index: chosenIndex(view), limit: RESULTS_SHOWN }));
    const spec = panel(
      "Spec",
      html("div", { class: "text code" }, JSON.stringify(subject.spec, null, 2)),
    );
    const note =
      whole.next_attempts != null && `Only the first ${ATTEMPTS_IN_TIMELINE} attempts are shown.`;
    show(
      over,
      timeline(
        whole.attempts.map((attempt) => ({ ...attempt, job: id })),
        note,
      ),
    );
    show(more, html("div", { class: "columns" }, results && resultsPanel(results, id), spec));
  });
}

function chosenIndex({ query }) {
  return /^\d{1,8}$/.test(query.index) ? query.index : 0;
}

function jobHead(view, path, job, spec) {
  const isEnding =
    job.finished_at || (job.reason === "Stopping" && !job.message.endsWith("suspended"));
  const isOwn = mayControl(job.queue, job.user);
  const order = (label, verb, { question, isPossible = true } = {}) => {
    const work = command(`Job ${job.id}`, `${path}/${verb}`, { uid: job.uid });
    return action(view, label, work, { question, isAllowed: isPossible && !isEnding && isOwn });
  };
  const rerun = (label, failed) => {
    const work = async () => {
      const result = await send(`${path}/rerun`, { query: { uid: job.uid, failed } });
      if (view === current) location.hash = `/jobs/${encodeURIComponent(result.job_id)}`;
      return outcome(`Job ${result.job_id}`, result);
    };
    return action(view, label, work, { isAllowed: isOwn });
  };
  const isSuspended = job.state === "suspended" || (job.reason === "Stopping" && !isEnding);
  // A gang runs only as a whole.
  const hasFailedPart = job.completions > 1 && job.succeeded < job.completions && !spec.gang;
  const isStage = own(job.labels, "klamm/pipeline") || spec.depends_on?.length;
  const about = facts(
    [state(job.state), job.reason && ` (${job.reason})`],
    ["queue ", link("/jobs", { queue: job.queue }, job.queue)],
    job.user && ["user ", link("/jobs", { user: job.user }, job.user)],
    `priority ${job.priority}`,
    ["created ", ago(job.created_at)],
    job.finished_at && ["finished ", ago(job.finished_at)],
    isStage && link(`/pipelines/${encodeURIComponent(job.id)}`, {}, "its pipeline"),
  );
  return [
    row(
      html("h1", null, job.id),
      order("Retry now", "retry", { isPossible: job.follow_ups.length > 0 }),
      isSuspended ? order("Resume", "resume") : order("Suspend", "suspend"),
      order("Cancel", "cancel", { question: `Cancel job ${job.id} for good?` }),
      job.finished_at && rerun("Rerun", false),
      job.finished_at && hasFailedPart && job.state !== "succeeded" && rerun("Rerun failed", true),
    ),
    html("p", null, about, " ", tags(job.labels)),
    html("p", null, job.message),
    faint(useBesideRequest(job)),
    job.progress && gauge(job.progress.fraction ?? 0, progressText(job.progress)),
  ];
}

function useBesideRequest({ resources, usage }) {
  const asked = Object.entries(resources).map(
    ([name, text]) => `${amount(name, quantity(text))} ${name}`,
  );
  return facts(
    asked.length > 0 && `Each attempt asks for ${asked.join(", ")}`,
    usage && `peak memory ${amount("memory", usage.max_memory_bytes)}`,
    usage && `${span(1000 * usage.cpu_seconds)} of CPU time in all`,
  );
}

function resultsPanel({ results, next }, id) {
  const cut = (text) =>
    text?.length > LONGEST_RESULT ? `${text.slice(0, LONGEST_RESULT)}…` : text;
  const cellsOf = ({ index, env, result }) => [index, tags(env), cut(result)];
  return (
    results.some(({ result }) => result != null) &&
    panel(
      "Results",
      table(["Index", "Variables", "Result"], results, { cellsOf, keyOf: ({ index }) => index }),
      next != null && faint(`Choose a later index for more, or run \`klamm results ${id}\`.`),
    )
  );
}
