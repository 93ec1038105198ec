// The elements that several pages share: badges, tables, links and buttons.
//
// A tone is the colour and symbol that stands for a status: one of the keys of `GLYPH_PATHS`.

import { h, svg } from "./dom.js";
import {
  HEALTH_LABELS,
  formatNumber,
  humanize,
  jobDuration,
  localTime,
  relativeTime,
} from "./format.js";

/**
 * The symbol of each tone, as an SVG path. They all differ, so that nobody has to rely on colour.
 * @type {Record<string, string>}
 */
const GLYPH_PATHS = {
  healthy: "M4.6 8.3l2.2 2.2 4.6-4.8",
  warning: "M8 4.4v4.2M8 11.4v.2",
  failing: "M5.4 5.4l5.2 5.2M10.6 5.4l-5.2 5.2",
  paused: "M6.2 5v6M9.8 5v6",
  new: "M5 8h6",
  active: "M8 4.5V8l2.4 1.6",
};

/**
 * The tone of each status, state and severity that the API reports.
 * @type {Record<string, string>}
 */
const STATUS_TONES = {
  completed: "healthy",
  done: "healthy",
  current: "healthy",
  passed: "healthy",
  passes: "healthy",
  warning: "warning",
  blocked: "warning",
  outdated: "warning",
  accepted: "warning",
  fails: "failing",
  failed: "failing",
  violation: "failing",
  canceled: "paused",
  paused: "paused",
  queued: "active",
  pending: "active",
  running: "active",
  due: "active",
};

const CANCELABLE_STATUSES = ["queued", "pending", "running"];

/**
 * Draws a tone's symbol, 16 by 16 units, for use inside an SVG drawing.
 * @param {string} tone
 */
export function glyph(tone) {
  const disc = svg("circle", { cx: 8, cy: 8, r: 8 });
  const symbol = svg("path", { d: GLYPH_PATHS[tone] });
  return svg("g", { class: `glyph ${tone}` }, disc, symbol);
}

/**
 * Draws a tone's symbol for use in HTML.
 * @param {string} tone
 * @param {string} [label] What a screen reader says. Without a label, it skips the icon.
 */
export function statusIcon(tone, label) {
  const attributes = {
    class: "dot",
    viewBox: "0 0 16 16",
    role: label && "img",
    "aria-label": label,
    "aria-hidden": !label && "true",
  };
  return svg("svg", attributes, glyph(tone));
}

/** @param {string} status */
export function statusBadge(status) {
  const tone = STATUS_TONES[status.toLowerCase()] ?? "new";
  return h("span", { class: "badge" }, statusIcon(tone), humanize(status));
}

/** @param {Health} health */
export function healthBadge(health) {
  return h("span", { class: "badge" }, statusIcon(health), HEALTH_LABELS[health]);
}

/**
 * Shows a time relative to the present, with the exact time as its tooltip.
 * @param {string | number | null} time
 */
export function timestamp(time) {
  if (!time) return "";
  return h("time", { title: localTime(time) }, relativeTime(time));
}

/**
 * @param {Child} title
 * @param {...Child} content
 */
export function section(title, ...content) {
  return h("section", { class: "sheet" }, h("h2", {}, title), content);
}

/**
 * Says that there is nothing to show, and what the user can do about it.
 * @param {string} headline
 * @param {...Child} advice
 */
export function emptyState(headline, ...advice) {
  return h("div", { class: "empty" }, h("strong", {}, headline), h("p", {}, advice));
}

/** The empty state of a project that has no nodes. */
export function emptyProject() {
  return emptyState(
    "This project has no nodes",
    "Add some to ",
    code("plimsoll.yaml"),
    ", or let ",
    code("plimsoll init"),
    " write it. They appear here as you save.",
  );
}

/** @param {string} text */
export function code(text) {
  return h("code", {}, text);
}

/**
 * Lists values by their labels. A label without a value is left out.
 * @param {Record<string, Child>} values
 */
export function definitionList(values) {
  const entries = Object.entries(values)
    .filter(([, value]) => value)
    .map(([label, value]) => [h("dt", {}, label), h("dd", {}, value)]);
  return h("dl", {}, entries);
}

/**
 * @param {string[]} headings A leading `#` marks a column of numbers, and is not shown.
 * @param {Child[][]} rows
 */
export function table(headings, rows) {
  const classes = headings.map((heading) => heading.startsWith("#") && "number");
  const headerCells = headings.map((heading, index) =>
    h("th", { scope: "col", class: classes[index] }, heading.replace("#", "")),
  );
  const bodyRows = rows.map((row) => {
    const cells = row.map((cell, index) => h("td", { class: classes[index] }, cell));
    return h("tr", {}, cells);
  });

  const head = h("thead", {}, h("tr", {}, headerCells));
  const body = h("tbody", {}, bodyRows);
  return h("div", { class: "scroll" }, h("table", {}, head, body));
}

/**
 * Returns a node's path, which is the same in the console and in the API.
 * @param {string} name
 */
export function nodePath(name) {
  return `nodes/${encodeURIComponent(name)}`;
}

/**
 * @param {Context} context
 * @param {string} name
 * @param {string} label
 */
export function nodeLink(context, name, label = name) {
  return h("a", { href: context.link(nodePath(name)) }, label);
}

/**
 * @param {Context} context
 * @param {number} id
 * @param {Child} label
 */
export function jobLink(context, id, label = `Job ${id}`) {
  return h("a", { href: context.link(`jobs/${id}`) }, label);
}

/**
 * @param {Context} context
 * @param {number} jobId
 */
export function logLink(context, jobId) {
  return jobLink(context, jobId, `Log of job ${jobId}`);
}

/**
 * Creates a button that posts to `path`.
 *
 * It uses `aria-disabled` in place of `disabled`, so that it keeps the focus while it is off.
 * @param {Context} context
 * @param {string} label
 * @param {string} path
 * @param {{ isBusy?: boolean, disabledReason?: string, className?: string }} options
 */
export function actionButton(context, label, path, options = {}) {
  const { isBusy = false, disabledReason = "", className = "" } = options;
  const title = context.canOperate ? disabledReason : "This needs an operator's token";
  const isDisabled = Boolean(title) || isBusy || context.pendingActions.has(path);
  const onclick = () => {
    if (!isDisabled) context.post(path);
  };
  const attributes = { class: className, title, "aria-disabled": isDisabled && "true", onclick };
  return h("button", attributes, label);
}

/**
 * Creates a node's Sync Now button, and a Confirm button if its last job is held.
 * @param {Context} context
 * @param {NodeSummary} summary
 */
export function syncButtons(context, summary) {
  const path = nodePath(summary.node);
  const syncPath = `${path}/sync`;
  const isBusy = summary.syncing || context.pendingActions.has(syncPath);
  const syncButton = actionButton(context, isBusy ? "Syncing" : "Sync Now", syncPath, {
    isBusy,
    disabledReason: summary.state === "paused" ? "It is paused" : "",
    className: isBusy ? "primary busy" : "primary",
  });

  const isHeld = summary.last_job?.error_code === "held";
  return [syncButton, isHeld && actionButton(context, "Confirm", `${path}/confirm`)];
}

/**
 * Creates a job's Cancel button, unless the job has ended.
 * @param {Context} context
 * @param {Job} job
 */
export function cancelButton(context, job) {
  if (!CANCELABLE_STATUSES.includes(job.status)) return null;
  const isBusy = Boolean(job.canceled_at);
  const label = isBusy ? "Canceling" : "Cancel";
  return actionButton(context, label, `jobs/${job.id}/cancel`, { isBusy });
}

/**
 * Lists a node's issues, each with links that lead to its cause.
 * @param {Context} context
 * @param {NodeSummary} summary
 */
export function issueList(context, summary) {
  const items = summary.issues.map((issue) => issueItem(context, summary.node, issue));
  return h("ul", { class: "issues" }, items);
}

/**
 * @param {Context} context
 * @param {string} nodeName
 * @param {Issue} issue
 */
function issueItem(context, nodeName, { text, trouble, job, cause }) {
  const hasRowsOnAnotherPage = trouble === "check_failing" && context.subject !== nodeName;
  const links = [
    cause && nodeLink(context, cause, `Go to ${cause}`),
    job && logLink(context, job),
    hasRowsOnAnotherPage && nodeLink(context, nodeName, "Failing rows"),
  ];
  const icon = trouble ? statusIcon("failing", "Cause") : statusIcon("warning", "Note");
  const description = h("p", {}, capitalizeReason(text));
  return h("li", {}, icon, h("div", {}, description, h("p", { class: "links" }, links)));
}

/**
 * Capitalizes a reason from the planner, which is worded to follow a node's name.
 *
 * Any other text may start with a name, whose case must not change.
 * @param {string} text
 */
function capitalizeReason(text) {
  return text.replace(/^(waits|its?|the|job|a) /, humanize);
}

/** @param {Job} job */
export function jobProgress(job) {
  if (job.progress === null) return null;
  return h("progress", { value: job.progress, "aria-label": "Progress" });
}

/**
 * @param {Context} context
 * @param {Job[]} jobs
 */
export function jobTable(context, jobs) {
  const headings = [
    "Job",
    "Node",
    "Status",
    "Trigger",
    "Queued",
    "#Took",
    "#Read",
    "#Written",
    "Outcome",
  ];
  const rows = jobs.map((job) => jobRow(context, job));
  return table(headings, rows);
}

/**
 * @param {Context} context
 * @param {Job} job
 */
function jobRow(context, job) {
  const partition = job.partition && h("span", { class: "soft" }, ` ${job.partition}`);
  // The cell is keyed by its job, so that a new row cannot slip under a click on Cancel.
  const outcome = h(
    "div",
    { class: "outcome", "data-key": job.id },
    jobProgress(job),
    h("span", { class: "clip", title: job.error }, job.error ?? job.summary),
    cancelButton(context, job),
  );
  return [
    jobLink(context, job.id),
    [nodeLink(context, job.node), partition],
    statusBadge(job.status),
    job.trigger,
    timestamp(job.queued_at),
    jobDuration(job),
    formatNumber(job.read),
    formatNumber(job.written),
    outcome,
  ];
}

/**
 * Links to the first and the next page of a listing whose cursor is in the address.
 * @param {Context} context
 * @param {string} path
 * @param {string | null} nextCursor
 * @param {string} nextLabel
 */
export function pageLinks(context, path, nextCursor, nextLabel) {
  /** @param {string | null} cursor */
  const address = (cursor) => context.link(path, { ...Object.fromEntries(context.query), cursor });
  return h(
    "p",
    { class: "links" },
    context.query.has("cursor") && h("a", { href: address(null) }, "Back to the start"),
    nextCursor && h("a", { href: address(nextCursor) }, nextLabel),
  );
}
