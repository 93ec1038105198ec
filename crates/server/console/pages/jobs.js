// The Jobs page, which lists jobs by status, and the page of one job with its parts and its log.

import {
  cancelButton,
  definitionList,
  emptyState,
  jobLink,
  jobProgress,
  jobTable,
  nodeLink,
  pageLinks,
  section,
  statusBadge,
  statusIcon,
  syncButtons,
  table,
  timestamp,
} from "../components.js";
import { h } from "../dom.js";
import { formatNumber, humanize, jobDuration, localTime } from "../format.js";

const PAGE_SIZE = 50;

/** The label of each tab, by its value for the API's `status` filter. */
const STATUS_TABS = {
  "": "All",
  "queued,pending": "Queued",
  running: "Running",
  completed: "Completed",
  warning: "Warning",
  failed: "Failed",
  canceled: "Canceled",
};

/**
 * @param {Context} context
 * @returns {Page}
 */
export function jobsPage(context) {
  const status = context.query.get("status") ?? "";
  const node = context.query.get("node");
  /** @type {{ jobs: Job[], next: string | null }} */
  let page;

  async function load() {
    const cursor = context.query.get("cursor");
    page = await context.get("jobs", { status, node, cursor, limit: PAGE_SIZE });
  }

  function render() {
    const tabs = Object.entries(STATUS_TABS).map(([tabStatus, label]) => {
      const href = context.link("jobs", { status: tabStatus, node });
      return h("a", { href, "aria-current": tabStatus === status && "true" }, label);
    });
    const listing = page.jobs.length > 0 ? jobTable(context, page.jobs) : noJobs(status);
    const links = pageLinks(context, "jobs", page.next, "Older jobs");
    return [
      h("h1", {}, node ? ["Jobs of ", nodeLink(context, node)] : "Jobs"),
      h("nav", { class: "tabs", "aria-label": "Status" }, tabs),
      h("section", { class: "sheet" }, listing, links),
    ];
  }

  return { title: "Jobs", load, render };
}

/** @param {string} statusFilter */
function noJobs(statusFilter) {
  if (statusFilter) return emptyState("No job has this status", "Choose All to see the others.");
  const advice = "A node gets one when it falls due, or when you press Sync Now.";
  return emptyState("No jobs yet", advice);
}

/**
 * @param {Context} context
 * @returns {Page}
 */
export function jobPage(context) {
  /** @type {JobDetail} */
  let job;

  async function load() {
    job = await context.get(`jobs/${encodeURIComponent(context.subject)}`);
  }

  function render() {
    const summary = context.nodesByName.get(job.node);
    const heading = h(
      "div",
      { class: "heading" },
      h("h1", {}, `Job ${job.id}`),
      h("span", { class: "grow" }, statusBadge(job.status)),
      cancelButton(context, job) ?? (summary && syncButtons(context, summary)),
    );
    const partRows = job.parts.map(partRow);
    return [
      heading,
      h("section", { class: "sheet" }, errorAndWarnings(job), jobDetails(context, job)),
      partRows.length > 0 && section("Parts", table(["Part", "State", "Progress"], partRows)),
      logSection(job),
    ];
  }

  return { title: `Job ${context.subject}`, load, render };
}

/** @param {Job} job */
function errorAndWarnings({ error, warnings }) {
  const items = [];
  if (error) {
    items.push(h("li", {}, statusIcon("failing", "Error"), h("p", {}, error)));
  }
  for (const warning of warnings.filter(Boolean)) {
    items.push(h("li", {}, statusIcon("warning", "Warning"), h("p", {}, warning)));
  }
  return items.length > 0 && h("ul", { class: "issues lead" }, items);
}

/**
 * @param {Context} context
 * @param {Job} job
 */
function jobDetails(context, job) {
  const trigger = humanize(job.trigger);
  const endedWithoutError = job.ended_at && !job.error;
  const rowCounts = `${formatNumber(job.read)} read, ${formatNumber(job.written)} written`;
  return definitionList({
    Node: [nodeLink(context, job.node), job.partition && ` for ${job.partition}`],
    Trigger: job.error ? trigger : `${trigger}: ${job.reason}`,
    Queued: [timestamp(job.queued_at), ` on the ${job.queue} queue`],
    Took: jobDuration(job),
    Progress: jobProgress(job),
    Attempts: job.attempts > 1 && job.attempts,
    "Next try": timestamp(job.retry_at),
    Rows: endedWithoutError && rowCounts,
    Found: job.summary,
    "Since then": newerJob(context, job),
  });
}

/**
 * Links to the last job of the same node, if that is newer than `job`.
 * @param {Context} context
 * @param {Job} job
 */
function newerJob(context, job) {
  const latest = context.nodesByName.get(job.node)?.last_job;
  if (!latest || latest.id <= job.id) return null;
  return h("span", { class: "row" }, jobLink(context, latest.id), statusBadge(latest.status));
}

/** @param {JobPart} part */
function partRow({ name, state, rows }) {
  if (!rows) return [name, statusBadge(state), null];
  const [done, total] = rows;
  const bar = h("progress", { value: done, max: total || 1, "aria-label": name });
  const caption = `${formatNumber(done)} of ${formatNumber(total)} rows`;
  return [name, statusBadge(state), h("span", { class: "row" }, bar, caption)];
}

/** @param {JobDetail} job */
function logSection({ log }) {
  if (log.length === 0) {
    const advice = "What a command prints, and what a handler logs, appears here.";
    return section("Log", emptyState("This job has logged nothing", advice));
  }

  const lines = log.map(({ at, text }) => {
    const timeOfDay = localTime(at).slice("YYYY-MM-DD ".length);
    return [h("span", { class: "soft" }, timeOfDay), `  ${text}\n`];
  });
  const firstLine = log[0].line;
  const title = firstLine > 1 ? `Log, from line ${formatNumber(firstLine)}` : "Log";
  return section(title, h("div", { class: "log", tabindex: 0, role: "log" }, h("pre", {}, lines)));
}
