// The Home page: the nodes that need attention, and a preview of the data flow.

import {
  emptyProject,
  emptyState,
  issueList,
  nodeLink,
  section,
  statusIcon,
} from "../components.js";
import { h, svg } from "../dom.js";
import { drawFlow } from "../flow/draw.js";
import { layOut } from "../flow/layout.js";
import { HEALTH_LABELS, compareHealth, describeLastRun, pluralize } from "../format.js";

/** The most nodes that one list shows. */
const MAX_LISTED = 20;

/**
 * A node that needs attention, with the names of the nodes that wait for it.
 * @typedef {{ summary: NodeSummary, heldUp: string[] }} RootCause
 */

/**
 * @param {Context} context
 * @returns {Page}
 */
export function homePage(context) {
  return { title: "Home", render: () => renderHome(context) };
}

/** @param {Context} context */
function renderHome(context) {
  const { nodes, departed } = context.graph;
  if (nodes.length === 0) return emptyProject();

  const withIssues = nodes.filter((summary) => summary.issues.length > 0).sort(compareHealth);
  const departedAdvice = departed.map(({ advice }) => h("p", {}, advice));
  return [
    h("h1", {}, headline(withIssues.length)),
    healthTiles(nodes),
    attentionSection(context, withIssues),
    h("div", {}, departed.length > 0 && section("Left the project", departedAdvice)),
    section("Data flow", flowPreview(context)),
  ];
}

/** @param {number} count The number of nodes that have issues. */
function headline(count) {
  if (count === 0) return "Home";
  return `${pluralize(count, "node")} ${count === 1 ? "needs" : "need"} attention`;
}

/**
 * Shows how many nodes have each health.
 * @param {NodeSummary[]} nodes
 */
function healthTiles(nodes) {
  const tiles = Object.entries(HEALTH_LABELS).map(([health, label]) => {
    const count = nodes.filter((summary) => summary.health === health).length;
    const badge = h("span", { class: "badge" }, statusIcon(health), label);
    return h("li", { class: "sheet" }, h("strong", {}, count), badge);
  });
  return h("ul", { class: "tiles" }, tiles);
}

/**
 * @param {Context} context
 * @param {NodeSummary[]} withIssues
 */
function attentionSection(context, withIssues) {
  const title = "Needs attention";
  if (withIssues.length === 0) return section(title, noIssues(context.graph.nodes));

  const causes = findRootCauses(withIssues);
  const items = causes.slice(0, MAX_LISTED).map((cause) => rootCauseItem(context, cause));
  const seeAllLink =
    causes.length > MAX_LISTED &&
    h("a", { href: context.link("graph", { issues: "only" }) }, `See all ${withIssues.length}`);
  return section(title, h("ul", { class: "attention" }, items), seeAllLink);
}

/** @param {NodeSummary[]} nodes */
function noIssues(nodes) {
  if (nodes.some((summary) => summary.last_job)) {
    const advice = "Failed jobs, failing checks and late data appear here.";
    return emptyState("Nothing needs attention", advice);
  }
  return emptyState("Nothing has run yet", "Open the graph, choose a source, and press Sync Now.");
}

/**
 * Groups issues by their cause, so that a node that only waits for another is listed under it.
 * @param {NodeSummary[]} withIssues
 * @returns {RootCause[]}
 */
function findRootCauses(withIssues) {
  /** @type {Map<string | null, Set<string>>} */
  const heldUpBy = new Map(withIssues.map(({ node }) => [node, new Set()]));
  for (const { node, issues } of withIssues) {
    for (const { cause } of issues) heldUpBy.get(cause)?.add(node);
  }

  const causes = [];
  for (const summary of withIssues) {
    const issues = summary.issues.filter(({ cause }) => !heldUpBy.has(cause));
    const heldUp = [...(heldUpBy.get(summary.node) ?? [])];
    if (issues.length > 0 || heldUp.length > 0) {
      causes.push({ summary: { ...summary, issues }, heldUp });
    }
  }
  return causes;
}

/**
 * @param {Context} context
 * @param {RootCause} cause
 */
function rootCauseItem(context, { summary, heldUp }) {
  const heading = h("h3", {}, nodeLink(context, summary.node));
  const lastRun = h("p", { class: "soft" }, describeLastRun(summary));
  return h(
    "li",
    {},
    h("div", {}, heading, lastRun),
    h("div", {}, issueList(context, summary), heldUpSentence(context, heldUp)),
  );
}

/**
 * @param {Context} context
 * @param {string[]} names
 */
function heldUpSentence(context, names) {
  if (names.length === 0) return null;
  const listed = names.slice(0, MAX_LISTED);
  const links = listed.map((name, index) => [index > 0 && ", ", nodeLink(context, name)]);
  const remainder = names.length > MAX_LISTED && ` and ${names.length - MAX_LISTED} more`;
  return h("p", { class: "soft held" }, "It holds up ", links, remainder, ".");
}

/** @param {Context} context */
function flowPreview(context) {
  const layout = layOut(context.graph.nodes, context.graph.edges);
  const drawing = svg(
    "svg",
    { class: "flow", viewBox: `0 0 ${layout.width} ${layout.height}`, width: layout.width },
    drawFlow(layout, context.nodesByName),
  );
  const href = context.link("graph");
  return h("a", { class: "preview", href, "aria-label": "Open the graph" }, drawing);
}
