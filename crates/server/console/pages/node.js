// The page of one node: why it waits, how complete it is, its partitions and its recent jobs.

import {
  actionButton,
  code,
  definitionList,
  emptyState,
  healthBadge,
  issueList,
  jobTable,
  nodeLink,
  nodePath,
  section,
  statusBadge,
  syncButtons,
  table,
  timestamp,
} from "../components.js";
import { formHandler, h } from "../dom.js";
import { formatNumber, humanize, localTime } from "../format.js";
import { PartitionCalendar } from "./calendar.js";
import { CheckReport } from "./check.js";

const RECENT_JOB_COUNT = 8;

/**
 * @param {Context} context
 * @returns {Page}
 */
export function nodePage(context) {
  const name = context.subject;
  const path = nodePath(name);
  const calendar = new PartitionCalendar(context, path);
  const checkReport = new CheckReport(context, path);
  const rowFinder = new RowFinder(context, path);
  /** @type {{ status: NodeStatus, why: Why, jobs: Job[] }} */
  let loaded;

  async function load() {
    /** @type {[Promise<NodeStatus>, Promise<Why>, Promise<{ jobs: Job[] }>]} */
    const requests = [
      context.get(path),
      context.get(`${path}/why`),
      context.get("jobs", { node: name, limit: RECENT_JOB_COUNT }),
    ];
    const [status, why, { jobs }] = await Promise.all(requests);
    loaded = { status, why, jobs };

    if (status.partitions) await calendar.load();
    if (status.check?.overall) await checkReport.load();
    await rowFinder.load();
  }

  function render() {
    const summary = context.nodesByName.get(name);
    if (!summary) {
      const advice = "The graph shows those that are.";
      return emptyState("This node is no longer in the project", advice);
    }

    const { status, why, jobs } = loaded;
    const hasIssues = summary.issues.length > 0;
    const state = section(
      stateTitle(summary, why),
      causeChain(context, why),
      stateDetails(summary, status, why),
      rowFinder.render(),
    );
    // An optional section sits in a `div` that is always there. Elements are patched by position,
    // so a form further down would otherwise lose its input when the section comes or goes.
    return [
      heading(context, summary),
      h("div", {}, hasIssues && section("Needs attention", issueList(context, summary))),
      h("div", {}, status.check && checkReport.render(status.check)),
      h("div", { class: "pair" }, state, completenessSection(context, summary, status)),
      h(
        "div",
        {},
        status.partitions && calendar.render(),
        status.backfills && backfillSection(context, path),
      ),
      section("Recent jobs", recentJobs(context, summary, jobs)),
    ];
  }

  return { title: name, load, render };
}

/** The "Where is this row?" form. Its answer is loaded with the page, so it follows changes. */
class RowFinder {
  #key = "";
  #answer = "";

  /**
   * @param {Context} context
   * @param {string} path The node's path in the API.
   */
  constructor(context, path) {
    this.context = context;
    this.path = path;
  }

  async load() {
    if (!this.#key) return;
    /** @type {Why} */
    const why = await this.context.get(`${this.path}/why`, { key: this.#key });
    this.#answer = why.cause;
  }

  render() {
    const onsubmit = formHandler(({ key }) => {
      this.#key = key;
      this.context.refresh();
    });
    const label = "A row's key";
    const form = h(
      "form",
      { class: "row", onsubmit },
      h("input", { name: "key", required: true, placeholder: label, "aria-label": label }),
      h("button", {}, "Where is this row?"),
    );
    return [form, h("p", { role: "status" }, this.#answer)];
  }
}

/**
 * @param {Context} context
 * @param {NodeSummary} summary
 */
function heading(context, summary) {
  const graphAddress = context.link("graph", { node: summary.node });
  return h(
    "div",
    { class: "heading" },
    h("h1", {}, summary.node),
    h("span", { class: "soft row grow" }, healthBadge(summary.health), humanize(summary.kind)),
    h("a", { class: "button", href: graphAddress }, "Show in graph"),
    pauseOrResumeButton(context, summary),
    syncButtons(context, summary),
  );
}

/**
 * @param {Context} context
 * @param {NodeSummary} summary
 */
function pauseOrResumeButton(context, summary) {
  const path = nodePath(summary.node);
  if (summary.resumable) return actionButton(context, "Resume", `${path}/resume`);
  if (summary.state === "paused") return null;
  return actionButton(context, "Pause", `${path}/pause`);
}

/** @param {Why} why */
function isChainCurrent(why) {
  return why.chain.every((step) => step.state === "current");
}

/**
 * @param {NodeSummary} summary
 * @param {Why} why
 */
function stateTitle(summary, why) {
  if (summary.state !== "current") return "Why it waits";
  return isChainCurrent(why) ? "Up to date" : "Up to date with its inputs";
}

/**
 * Lists the nodes that lead to the cause of a delay, if there is one.
 * @param {Context} context
 * @param {Why} why
 */
function causeChain(context, why) {
  if (isChainCurrent(why)) return null;
  const steps = why.chain.map(({ node, state, reason }) => {
    const explanation = h("span", { class: "soft" }, reason);
    return h("li", {}, nodeLink(context, node), statusBadge(state), explanation);
  });
  return h("ol", { class: "chain" }, steps);
}

/**
 * @param {NodeSummary} summary
 * @param {NodeStatus} status
 * @param {Why} why
 */
function stateDetails(summary, status, why) {
  const isCurrent = isChainCurrent(why);
  const causeLabel = isCurrent ? "Above it" : "Cause";
  const otherCauses = why.also.map(({ cause, fix }) => h("p", {}, cause, " ", code(fix)));
  return definitionList({
    [causeLabel]: why.cause,
    Fix: !isCurrent && code(why.fix),
    Also: otherCauses.length > 0 && otherCauses,
    Trigger: humanize(summary.trigger),
    "Next due": timestamp(status.due_at),
    Rows: summary.rows !== null && formatNumber(summary.rows),
  });
}

/**
 * Shows the time up to which the node has all data, and that time for each of its origins.
 * @param {Context} context
 * @param {NodeSummary} summary
 * @param {NodeStatus} status
 */
function completenessSection(context, summary, status) {
  const origins = Object.entries(status.completeness);
  const rows = origins.map(([origin, time]) => {
    const holdsBack = origins.length > 1 && origin === status.held_back_by;
    const note = holdsBack && h("span", { class: "soft" }, " holds it back");
    const completeThrough = time ? localTime(time) : "No time yet";
    return [[nodeLink(context, origin), note], completeThrough, timestamp(time)];
  });
  return section(
    "Completeness",
    completenessHeadline(summary.complete_through),
    table(["Origin", "Complete through", "Age"], rows),
  );
}

/** @param {string | null} completeThrough */
function completenessHeadline(completeThrough) {
  if (!completeThrough) {
    const advice = "It will be once each of its origins has loaded.";
    return emptyState("Not complete through any time yet", advice);
  }
  const time = h("strong", {}, localTime(completeThrough));
  return h("p", { class: "figure" }, time, "It has everything up to this time.");
}

/**
 * @param {Context} context
 * @param {string} path The node's path in the API.
 */
function backfillSection(context, path) {
  const onsubmit = formHandler((range) => context.post(`${path}/backfill`, range));
  const form = h(
    "form",
    { class: "row fields", onsubmit },
    h("label", {}, "From", h("input", { name: "from", type: "date", required: true })),
    h("label", {}, "To", h("input", { name: "to", type: "date", required: true })),
    h("button", { disabled: !context.canOperate }, "Backfill"),
  );
  return section("Backfill", form);
}

/**
 * @param {Context} context
 * @param {NodeSummary} summary
 * @param {Job[]} jobs
 */
function recentJobs(context, summary, jobs) {
  if (jobs.length === 0) {
    const isPaused = summary.state === "paused";
    const advice = isPaused ? "It gets none while it is paused." : "Press Sync Now to run it.";
    return emptyState("No jobs yet", advice);
  }
  const link = h("a", { href: context.link("jobs", { node: summary.node }) }, "All of its jobs");
  return [jobTable(context, jobs), h("p", { class: "links" }, link)];
}
