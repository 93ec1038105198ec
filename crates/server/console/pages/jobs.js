// Jobs by status, and one job with its parts and its log.

import { h } from "../dom.js";
import {
  badge,
  cancelButton,
  dot,
  empty,
  facts,
  jobTable,
  nodeLink,
  pager,
  progress,
  section,
  syncButton,
  table,
  when,
} from "../parts.js";
import { capital, local, number, took } from "../words.js";

const FILTERS = {
  "": "All",
  "queued,pending": "Queued",
  running: "Running",
  completed: "Completed",
  warning: "Warning",
  failed: "Failed",
  canceled: "Canceled",
};

/** @param {Context} context @returns {Page} */
export function jobsPage(context) {
  const [status, node] = [context.query.get("status") ?? "", context.query.get("node")];
  /** @type {{ jobs: Job[], next: string | null }} */
  let page;
  const tabs = () =>
    Object.entries(FILTERS).map(([own, label]) =>
      h("a", { href: context.link("jobs", { status: own, node }), "aria-current": own === status && "true" }, label),
    );
  const none = () =>
    status
      ? empty("No job has this status", "Choose All to see the others.")
      : empty("No jobs yet", "A node gets one when it falls due, or when you press Sync Now.");
  return {
    title: "Jobs",
    load: async () =>
      void (page = await context.get("jobs", { status, node, cursor: context.query.get("cursor"), limit: 50 })),
    render: () => [
      h("h1", {}, node ? ["Jobs of ", nodeLink(context, node)] : "Jobs"),
      h("nav", { class: "tabs", "aria-label": "Status" }, tabs()),
      h(
        "section",
        { class: "sheet" },
        page.jobs.length ? jobTable(context, page.jobs) : none(),
        pager(context, "jobs", page.next, "Older jobs"),
      ),
    ],
  };
}

/** @param {Context} context @returns {Page} */
export function jobPage(context) {
  /** @type {JobDetail} */
  let job;

  function render() {
    const card = context.cards.get(job.node);
    const later = card?.last_job && card.last_job.id > job.id ? card.last_job : null;
    const about = {
      Node: [nodeLink(context, job.node), job.partition && ` for ${job.partition}`],
      Trigger: job.error ? capital(job.trigger) : `${capital(job.trigger)}: ${job.reason}`,
      Queued: [when(job.queued_at), ` on the ${job.queue} queue`],
      Took: took(job),
      Progress: progress(job),
      Attempts: job.attempts > 1 && job.attempts,
      "Next try": when(job.retry_at),
      Rows: job.ended_at && !job.error && `${number(job.read)} read, ${number(job.written)} written`,
      Found: job.summary,
      "Since then":
        later &&
        h(
          "span",
          { class: "row" },
          h("a", { href: context.link(`jobs/${later.id}`) }, `Job ${later.id}`),
          badge(later.status),
        ),
    };
    const notes = [job.error, ...job.warnings].map(
      (text, place) =>
        text && h("li", {}, dot(place ? "warning" : "failing", place ? "Warning" : "Error"), h("p", {}, text)),
    );
    const parts = job.parts.map(({ name, state, rows }) => [
      name,
      badge(state),
      rows &&
        h(
          "span",
          { class: "row" },
          h("progress", { value: rows[0], max: rows[1] || 1, "aria-label": name }),
          `${number(rows[0])} of ${number(rows[1])} rows`,
        ),
    ]);
    const log = job.log.map(({ at, text }) => [h("span", { class: "soft" }, local(at).slice(11)), `  ${text}\n`]);
    return [
      h(
        "div",
        { class: "heading" },
        h("h1", {}, `Job ${job.id}`),
        h("span", { class: "grow" }, badge(job.status)),
        cancelButton(context, job) || (card && syncButton(context, card)),
      ),
      h("section", { class: "sheet" }, notes.some(Boolean) && h("ul", { class: "issues lead" }, notes), facts(about)),
      parts.length > 0 && section("Parts", table(["Part", "State", "Progress"], parts)),
      section(
        job.log[0]?.line > 1 ? `Log, from line ${number(job.log[0].line)}` : "Log",
        log.length
          ? h("div", { class: "log", tabindex: 0, role: "log" }, h("pre", {}, log))
          : empty("This job has logged nothing", "What a command prints, and what a handler logs, appears here."),
      ),
    ];
  }

  return {
    title: `Job ${context.subject}`,
    load: async () => void (job = await context.get(`jobs/${encodeURIComponent(context.subject)}`)),
    render,
  };
}
