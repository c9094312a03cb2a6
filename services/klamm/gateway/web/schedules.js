const SCHEDULES_PER_PAGE = 50;

function schedulesView(view) {
  const list = html("section");
  view.root.append(
    row(html("h1", null, "Schedules"), field(view, "search", "Search schedules")),
    list,
  );

  view.keep(2000, async (get) => {
    const found = matching(view, (await get("schedules")).schedules);
    const [shown, more] = pageOf(view, found, SCHEDULES_PER_PAGE, `${figure(found.length)} in all`);
    const titles = ["Name", "When", "Queues", "Next run", "Unfinished runs", "Last run", ""];
    const cellsOf = (schedule) => scheduleRow(view, schedule);
    show(
      list,
      table(titles, shown, { cellsOf, keyOf: ({ uid }) => uid, ifEmpty: "No schedule matches." }),
      more,
    );
  });
}

function scheduleRow(view, schedule) {
  const { name, last_run_id: lastRun } = schedule;
  // Only the gateway knows whose schedule it is, and where its aliases lead.
  const order = (label) => {
    const work = command(
      `Schedule ${name}`,
      `schedules/${encodeURIComponent(name)}/${label.toLowerCase()}`,
    );
    return action(view, label, work, { isAllowed: caller.role !== "read" });
  };
  return [
    link("/jobs", { search: `klamm/schedule=${name}` }, name),
    `${schedule.cron} (${schedule.time_zone})`,
    schedule.queues.join(", "),
    schedule.paused ? "paused" : schedule.next_at && countdown(schedule.next_at),
    schedule.unfinished_runs || null,
    lastRun && link(`/pipelines/${encodeURIComponent(lastRun)}`, {}, state(schedule.last_state)),
    row(order(schedule.paused ? "Resume" : "Pause"), order("Trigger")),
  ];
}
