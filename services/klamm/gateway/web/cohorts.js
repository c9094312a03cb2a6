// The tree of cohorts, and who in it lends.

// Admission charges a cohort as a whole, so what its queues borrow is set against their idle quota
// in proportion, from the nearest cohort up. Returns the amounts by queue, and by flavor and resource.
function lending(queues, cohorts) {
  const lent = new Map(queues.map((queue) => [queue.name, new Map()]));
  const settle = (node) => {
    const accounts = [...node.queues, node.cohort ?? []].flat().flatMap(accountsOf);
    accounts.push(...node.children.flatMap(settle));
    for (const [key, same] of Map.groupBy(accounts, (account) => account.key)) {
      const [idle, owed] = [sum(same.map((a) => a.idle)), sum(same.map((a) => a.owed))];
      const moved = Math.min(idle, owed);
      for (const account of moved ? same : []) {
        const part = (moved * account.idle) / idle;
        account.lent?.set(key, (account.lent.get(key) ?? 0) + part);
        account.idle -= part;
        account.owed -= (moved * account.owed) / owed;
      }
    }
    return accounts;
  };
  const accountsOf = (owner) =>
    [{ name: null, quota: owner.quota }, ...owner.flavors].flatMap(({ name: flavor, quota }) =>
      Object.entries(quota).map(([resource, { nominal, lending_limit: limit }]) => {
        const use = owner.status?.resources.find(
          (r) => r.flavor === flavor && r.resource === resource,
        );
        const spare = quantity(nominal) - quantity(use?.used ?? "0");
        const most =
          (owner.stop_policy ?? "none") !== "none" ? 0 : limit ? quantity(limit) : Infinity;
        const [idle, owed] = [Math.min(most, Math.max(0, spare)), Math.max(0, -spare)];
        return {
          key: `${flavor}/${resource}`,
          idle,
          owed,
          lent: owner.status && lent.get(owner.name),
        };
      }),
    );
  cohortTrees(queues, cohorts).forEach(settle);
  return lent;
}

// A cohort exists as soon as anything names it.
function cohortTrees(queues, cohorts) {
  const defined = new Map(cohorts.map((cohort) => [cohort.name, cohort]));
  const named = [...queues.map((q) => q.cohort), ...cohorts.flatMap((c) => [c.name, c.parent])];
  const names = [...new Set(named.filter(Boolean))].sort();
  const byParent = Map.groupBy(names, (name) => defined.get(name)?.parent ?? null);
  const members = Map.groupBy(queues, (queue) => queue.cohort);
  const node = (name) => ({
    name,
    cohort: defined.get(name),
    queues: members.get(name) ?? [],
    children: (byParent.get(name) ?? []).map(node),
  });
  return (byParent.get(null) ?? []).map(node);
}

const QUEUES_IN_A_COHORT = 12;

function cohortsPanel(queues, cohorts, lent) {
  const below = (node) => [...node.queues, ...node.children.flatMap(below)];
  const shares = (some) =>
    [
      ...Map.groupBy(
        some.flatMap((queue) => queue.status.shares),
        (s) => s.pool,
      ),
    ].map(([pool, its]) =>
      shareText({
        pool,
        share: sum(its.map((s) => s.share)),
        fair_share: sum(its.map((s) => s.fair_share)),
      }),
    );
  const leaf = (queue) => {
    const trades = queue.status.resources.flatMap((use) => {
      const trade = tradeOf(use, lent.get(queue.name));
      return trade ? [`${resourceName(use)}: ${trade}`] : [];
    });
    const about = [...shares([queue]), ...trades, ...queue.status.budget.map(budgetText)];
    return html(
      "li",
      { "data-key": queue.name },
      facts(link("/jobs", { queue: queue.name }, queue.name), ...about),
    );
  };
  const branch = (node) => {
    const weight = node.cohort?.weight != null && `weight ${node.cohort.weight}`;
    const rest = node.queues.length - QUEUES_IN_A_COHORT;
    return html(
      "li",
      { "data-key": `/${node.name}` },
      facts(html("strong", null, node.name), weight, ...shares(below(node))),
      html(
        "ul",
        null,
        node.children.map(branch),
        node.queues.slice(0, QUEUES_IN_A_COHORT).map(leaf),
        rest > 0 && html("li", { class: "faint" }, `and ${count(rest, "further queue")}`),
      ),
    );
  };
  const trees = cohortTrees(queues, cohorts);
  return trees.length > 0 && panel("Cohorts", html("ul", { class: "tree" }, trees.map(branch)));
}
