// What several pages show.

import { h, s } from "./dom.js";
import { HEALTH, ago, capital, local, number, took } from "./words.js";

/** Each has a shape of its own, so that colour is never all. @type {Record<string, string>} */
const GLYPHS = {
  healthy: "M4.6 8.3l2.2 2.2 4.6-4.8",
  warning: "M8 4.4v4.2M8 11.4v.2",
  failing: "M5.4 5.4l5.2 5.2M10.6 5.4l-5.2 5.2",
  paused: "M6.2 5v6M9.8 5v6",
  new: "M5 8h6",
  active: "M8 4.5V8l2.4 1.6",
};

/** @type {Record<string, string>} */
const TONES = {
  completed: "healthy",
  done: "healthy",
  current: "healthy",
  passed: "healthy",
  warning: "warning",
  blocked: "warning",
  outdated: "warning",
  accepted: "warning",
  passes: "healthy",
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

/** A mark of 16 by 16. @param {string} tone */
export const glyph = (tone) =>
  s("g", { class: `glyph ${tone}` }, s("circle", { cx: 8, cy: 8, r: 8 }), s("path", { d: GLYPHS[tone] }));

/** @param {string} tone @param {string} [label] */
export const dot = (tone, label) =>
  s(
    "svg",
    { class: "dot", viewBox: "0 0 16 16", role: label && "img", "aria-label": label, "aria-hidden": !label && "true" },
    glyph(tone),
  );

/** @param {string} word */
export const badge = (word) => h("span", { class: "badge" }, dot(TONES[word.toLowerCase()] ?? "new"), capital(word));

/** @param {Health} health */
export const healthBadge = (health) => h("span", { class: "badge" }, dot(health), HEALTH[health]);

/** @param {string | number | null} time @param {string} otherwise */
export const when = (time, otherwise = "") => (time ? h("time", { title: local(time) }, ago(time)) : otherwise);

/** @param {Child} title @param {...Child} content */
export const section = (title, ...content) => h("section", { class: "sheet" }, h("h2", {}, title), content);

/** @param {string} what @param {...Child} advice */
export const empty = (what, ...advice) => h("div", { class: "empty" }, h("strong", {}, what), h("p", {}, advice));

/** @param {string} text */
export const code = (text) => h("code", {}, text);

/** Those without a value are left out. @param {Record<string, Child>} all */
export const facts = (all) =>
  h(
    "dl",
    {},
    Object.entries(all).flatMap(([name, value]) => (value ? [h("dt", {}, name), h("dd", {}, value)] : [])),
  );

/** A heading that starts with `#` is of numbers. @param {string[]} headings @param {Child[][]} rows */
export function table(headings, rows) {
  const align = headings.map((own) => ({ class: own.startsWith("#") && "number" }));
  const head = headings.map((own, place) => h("th", { scope: "col", ...align[place] }, own.replace("#", "")));
  const body = rows.map((cells) =>
    h(
      "tr",
      {},
      cells.map((cell, place) => h("td", align[place], cell)),
    ),
  );
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

/** @param {string} name */
export const nodePath = (name) => `nodes/${encodeURIComponent(name)}`;

/** @param {Context} context @param {string} name */
export const nodeLink = (context, name) => h("a", { href: context.link(nodePath(name)) }, name);

/** It keeps the focus while it cannot be used. @param {Context} context @param {string} label @param {string} path */
export function orderButton(context, label, path, { isBusy = false, objection = "", style = "" } = {}) {
  const title = context.mayOrder ? objection : "This needs an operator's token";
  const isOff = Boolean(title) || isBusy || context.ordered.has(path);
  return h(
    "button",
    { class: style, title, "aria-disabled": isOff && "true", onclick: () => isOff || context.order(path) },
    label,
  );
}

/** @param {Context} context @param {Card} card */
export function syncButton(context, card) {
  const isHeld = card.last_job?.error_code === "held";
  const path = `${nodePath(card.node)}/sync`;
  const isBusy = card.syncing || context.ordered.has(path);
  return [
    orderButton(context, isBusy ? "Syncing" : "Sync Now", path, {
      isBusy,
      objection: card.state === "paused" ? "It is paused" : "",
      style: isBusy ? "primary busy" : "primary",
    }),
    isHeld && orderButton(context, "Confirm", `${nodePath(card.node)}/confirm`),
  ];
}

/** Each leads on to its cause. @param {Context} context @param {Card} card */
export function issues(context, card) {
  const each = card.issues.map(({ text, trouble, job, cause }) => {
    const links = [
      cause && h("a", { href: context.link(nodePath(cause)) }, `Go to ${cause}`),
      job && h("a", { href: context.link(`jobs/${job}`) }, `Log of job ${job}`),
      trouble === "check_failing" &&
        context.subject !== card.node &&
        h("a", { href: context.link(nodePath(card.node)) }, "Failing rows"),
    ];
    return h(
      "li",
      {},
      dot(trouble ? "failing" : "warning", trouble ? "Cause" : "Note"),
      h("div", {}, h("p", {}, capitalIfWord(text)), h("p", { class: "links" }, links)),
    );
  });
  return h("ul", { class: "issues" }, each);
}

/** The plan's reasons follow a node's name. Any other text may start with a name, which stays as it is. @param {string} text */
const capitalIfWord = (text) => text.replace(/^(waits|its?|the|job|a) /, capital);

/** @param {Job} job */
export const progress = (job) =>
  job.progress !== null && h("progress", { value: job.progress, "aria-label": "Progress" });

/** @param {Context} context @param {Job} job */
export function cancelButton(context, job) {
  const isActive = ["queued", "pending", "running"].includes(job.status);
  return (
    isActive &&
    orderButton(context, job.canceled_at ? "Canceling" : "Cancel", `jobs/${job.id}/cancel`, {
      isBusy: Boolean(job.canceled_at),
    })
  );
}

/** @param {Context} context @param {Job[]} jobs */
export function jobTable(context, jobs) {
  const row = (/** @type {Job} */ job) => [
    h("a", { href: context.link(`jobs/${job.id}`) }, `Job ${job.id}`),
    [nodeLink(context, job.node), job.partition && h("span", { class: "soft" }, ` ${job.partition}`)],
    badge(job.status),
    job.trigger,
    when(job.queued_at),
    took(job),
    number(job.read),
    number(job.written),
    // By its job, so that a new row cannot slip under a click on Cancel.
    h(
      "div",
      { class: "outcome", "data-key": job.id },
      progress(job),
      h("span", { class: "clip", title: job.error }, job.error ?? job.summary),
      cancelButton(context, job),
    ),
  ];
  return table(["Job", "Node", "Status", "Trigger", "Queued", "#Took", "#Read", "#Written", "Outcome"], jobs.map(row));
}

/** @param {Context} context @param {string} path @param {string | null} next @param {string} label */
export function pager(context, path, next, label) {
  const to = (/** @type {string | null} */ cursor) =>
    context.link(path, { ...Object.fromEntries(context.query), cursor });
  return h(
    "p",
    { class: "links" },
    context.query.has("cursor") && h("a", { href: to(null) }, "Back to the start"),
    next && h("a", { href: to(next) }, label),
  );
}
