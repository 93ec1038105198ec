// What needs attention, and a small view of the flow.

import { h, s } from "../dom.js";
import { drawFlow } from "../flow/draw.js";
import { layOut } from "../flow/layout.js";
import { dot, empty, issues, nodeLink, section } from "../parts.js";
import { HEALTH, byHealth, counted, lastRun } from "../words.js";
import { noNodes } from "./graph.js";

const LISTED = 20;

/** @param {Context} context @returns {Page} */
export function homePage(context) {
  function render() {
    const { nodes, edges, departed } = context.graph;
    if (!nodes.length) return noNodes();
    const [ailing, layout] = [nodes.filter((card) => card.issues.length).sort(byHealth), layOut(nodes, edges)];
    const tiles = Object.entries(HEALTH).map(([health, label]) =>
      h(
        "li",
        { class: "sheet" },
        h("strong", {}, nodes.filter((card) => card.health === health).length),
        h("span", { class: "badge" }, dot(health), label),
      ),
    );
    // A node that only waits for another is listed with that one.
    const names = new Set(ailing.map((card) => card.node));
    const holdups = ailing.flatMap((card) =>
      [...new Set(card.issues.map((issue) => issue.cause ?? ""))]
        .filter((cause) => names.has(cause))
        .map((cause) => ({ cause, node: card.node })),
    );
    const held = Map.groupBy(holdups, (holdup) => holdup.cause);
    const roots = ailing
      .map((card) => ({ ...card, issues: card.issues.filter((issue) => !names.has(issue.cause ?? "")) }))
      .filter((card) => card.issues.length || held.has(card.node));
    const entries = roots.slice(0, LISTED).map((card) => {
      const below = held.get(card.node) ?? [];
      const list = [
        below.slice(0, LISTED).map((own, place) => [place > 0 && ", ", nodeLink(context, own.node)]),
        below.length > LISTED && ` and ${below.length - LISTED} more`,
      ];
      return h(
        "li",
        {},
        h("div", {}, h("h3", {}, nodeLink(context, card.node)), h("p", { class: "soft" }, lastRun(card))),
        h(
          "div",
          {},
          issues(context, card),
          below.length > 0 && h("p", { class: "soft held" }, "It holds up ", list, "."),
        ),
      );
    });
    const calm = nodes.some((card) => card.last_job)
      ? empty("Nothing needs attention", "Failed jobs, failing checks and late data appear here.")
      : empty("Nothing has run yet", "Open the graph, choose a source, and press Sync Now.");
    return [
      h(
        "h1",
        {},
        ailing.length
          ? `${counted(ailing.length, "node")} ${ailing.length === 1 ? "needs" : "need"} attention`
          : "Home",
      ),
      h("ul", { class: "tiles" }, tiles),
      section(
        "Needs attention",
        ailing.length ? h("ul", { class: "attention" }, entries) : calm,
        roots.length > LISTED &&
          h("a", { href: context.link("graph", { issues: "only" }) }, `See all ${ailing.length}`),
      ),
      h(
        "div",
        {},
        departed.length > 0 &&
          section(
            "Left the project",
            departed.map(({ advice }) => h("p", {}, advice)),
          ),
      ),
      section(
        "Data flow",
        h(
          "a",
          { class: "preview", href: context.link("graph"), "aria-label": "Open the graph" },
          s(
            "svg",
            { class: "flow", viewBox: `0 0 ${layout.width} ${layout.height}`, width: layout.width },
            drawFlow(layout, context.cards),
          ),
        ),
      ),
    ];
  }
  return { title: "Home", render };
}
