// A pipeline's stages as a graph. Each stands one column to the right of its last dependency.

const STAGE = { width: 190, height: 44, across: 250, down: 56 };
const LONGEST_STAGE_NAME = 22;
const MOST_STAGES_DRAWN = 300;

function pipelineView(view, id) {
  const path = `pipelines/${encodeURIComponent(id)}`;
  view.keep(2000, async (get) => {
    const pipeline = await get(path).catch((error) => {
      if (error.status !== 404) throw error;
    });
    if (!pipeline)
      return show(view.root, html("h1", null, id), faint("There is no such pipeline."));
    const { stages } = pipeline;
    const repair = async () => {
      const { results } = await send(`pipelines/${encodeURIComponent(pipeline.id)}/repair`);
      return `Running again: ${count(results.length, "stage")}.`;
    };
    const isRepairable = stages.some(
      ({ job }) => job.state === "failed" && mayControl(job.queue, job.user),
    );
    const [shown, more] = pageOf(view, stages, JOBS_PER_PAGE, count(stages.length, "stage"));
    show(
      view.root,
      row(
        html("h1", null, pipeline.id),
        action(view, "Repair", repair, { isAllowed: isRepairable }),
      ),
      html("p", null, state(pipeline.state)),
      panel(
        "Graph",
        stages.length > MOST_STAGES_DRAWN
          ? faint("It has too many stages to draw.")
          : graph(stages),
      ),
      panel("Stages", jobsTable(shown.map(({ job }) => job)), more),
    );
  });
}

function graph(stages) {
  const [places, heights] = [new Map(), []];
  for (const { name, depends_on: parents } of stages) {
    const column =
      Math.max(-1, ...Object.keys(parents).map((parent) => places.get(parent)?.column ?? -1)) + 1;
    heights[column] = (heights[column] ?? 0) + 1;
    places.set(name, {
      column,
      x: column * STAGE.across + 2,
      y: (heights[column] - 1) * STAGE.down + 2,
    });
  }
  const edges = stages.map(({ name, depends_on: parents }) =>
    Object.entries(parents).map(([parent, when]) => {
      const [from, to] = [places.get(parent), places.get(name)];
      if (!from) return null;
      const [x, y, endY] = [
        from.x + STAGE.width,
        from.y + STAGE.height / 2,
        to.y + STAGE.height / 2,
      ];
      // One that passes a column runs below its row, and not behind the stages there.
      const below = y + STAGE.down / 2;
      const way =
        to.column > from.column + 1
          ? `L${x + 20},${below}H${to.x - 40}L`
          : `C${x + 30},${y} ${to.x - 30},${endY} `;
      const d = `M${x},${y}${way}${to.x},${endY}`;
      const kind = when === "succeeded" ? "edge" : "edge other";
      return svg(
        "path",
        { class: kind, d },
        svg("title", null, `${name} waits for ${parent}, when: ${when}`),
      );
    }),
  );
  const boxes = stages.map(({ name, job }) => {
    const { x, y } = places.get(name);
    const short =
      name.length > LONGEST_STAGE_NAME ? `${name.slice(0, LONGEST_STAGE_NAME - 1)}…` : name;
    const href = `#/jobs/${encodeURIComponent(job.id)}`;
    return svg(
      "a",
      { href, class: job.state, "data-key": job.uid, "aria-label": `${name}: ${job.state}` },
      svg("rect", { x, y, width: STAGE.width, height: STAGE.height, rx: 5 }),
      svg("text", { x: x + 10, y: y + 18, class: "name" }, short),
      svg(
        "text",
        { x: x + 10, y: y + 35 },
        `${job.state}, ${figure(job.succeeded)}/${figure(job.completions)}`,
      ),
    );
  });
  const size = { width: heights.length * STAGE.across, height: Math.max(...heights) * STAGE.down };
  return svg("svg", { ...size, class: "graph" }, edges, boxes);
}
