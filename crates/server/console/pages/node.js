// One node: why it waits, how complete it is, its partitions and its jobs.

import { h, submitted } from "../dom.js";
import {
  badge,
  code,
  empty,
  facts,
  healthBadge,
  issues,
  jobTable,
  nodeLink,
  nodePath,
  orderButton,
  section,
  syncButton,
  table,
  when,
} from "../parts.js";
import { capital, local, number } from "../words.js";
import { calendarPart } from "./calendar.js";
import { checkPart } from "./check.js";

/** @param {Context} context @returns {Page} */
export function nodePage(context) {
  const [name, path] = [context.subject, nodePath(context.subject)];
  const [calendar, check] = [calendarPart(context, path), checkPart(context, path)];
  /** @type {[Status, Why, { jobs: Job[] }]} */
  let known;
  /** The key that was asked about. Its answer is loaded with the page, so that it follows changes. */
  let askedKey = "";
  let aboutRow = "";

  async function load() {
    known = /** @type {typeof known} */ (
      await Promise.all([context.get(path), context.get(`${path}/why`), context.get("jobs", { node: name, limit: 8 })])
    );
    if (known[0].partitions) await calendar.load();
    if (known[0].check?.overall) await check.load();
    if (askedKey) aboutRow = /** @type {Why} */ (await context.get(`${path}/why`, { key: askedKey })).cause;
  }

  /** @param {Card} card @param {Status} status @param {Why} why */
  function waiting(card, status, why) {
    const onsubmit = submitted(({ key }) => {
      askedKey = key;
      return context.refresh();
    });
    const chain = why.chain.map((step) =>
      h("li", {}, nodeLink(context, step.node), badge(step.state), h("span", { class: "soft" }, step.reason)),
    );
    const isCurrent = why.chain.every((step) => step.state === "current");
    return section(
      card.state === "current" ? (isCurrent ? "Up to date" : "Up to date with its inputs") : "Why it waits",
      !isCurrent && h("ol", { class: "chain" }, chain),
      facts({
        [isCurrent ? "Above it" : "Cause"]: why.cause,
        Fix: !isCurrent && code(why.fix),
        Also: why.also.length > 0 && why.also.map((other) => h("p", {}, other.cause, " ", code(other.fix))),
        Trigger: capital(card.trigger),
        "Next due": when(status.due_at),
        Rows: card.rows !== null && number(card.rows),
      }),
      h(
        "form",
        { class: "row", onsubmit },
        h("input", { name: "key", required: true, placeholder: "A row's key", "aria-label": "A row's key" }),
        h("button", {}, "Where is this row?"),
      ),
      h("p", { role: "status" }, aboutRow),
    );
  }

  /** @param {Card} card @param {Status} status */
  function completeness(card, status) {
    const origins = Object.entries(status.completeness).map(([origin, time]) => [
      [
        nodeLink(context, origin),
        origin === status.held_back_by &&
          Object.keys(status.completeness).length > 1 &&
          h("span", { class: "soft" }, " holds it back"),
      ],
      time ? local(time) : "No time yet",
      when(time),
    ]);
    const known =
      card.complete_through &&
      h("p", { class: "figure" }, h("strong", {}, local(card.complete_through)), "It has everything up to this time.");
    return section(
      "Completeness",
      known || empty("Not complete through any time yet", "It will be once each of its origins has loaded."),
      table(["Origin", "Complete through", "Age"], origins),
    );
  }

  function backfill() {
    const field = (/** @type {string} */ label) =>
      h("label", {}, label, h("input", { name: label.toLowerCase(), type: "date", required: true }));
    const onsubmit = submitted((range) => context.order(`${path}/backfill`, range));
    return section(
      "Backfill",
      h(
        "form",
        { class: "row fields", onsubmit },
        field("From"),
        field("To"),
        h("button", { disabled: !context.mayOrder }, "Backfill"),
      ),
    );
  }

  function render() {
    const [card, [status, why, { jobs }]] = [context.cards.get(name), known];
    if (!card) return empty("This node is no longer in the project", "The graph shows those that are.");
    const pause = card.resumable
      ? orderButton(context, "Resume", `${path}/resume`)
      : card.state !== "paused" && orderButton(context, "Pause", `${path}/pause`);
    const actions = [
      h("a", { class: "button", href: context.link("graph", { node: name }) }, "Show in graph"),
      pause,
      syncButton(context, card),
    ];
    const recent = jobs.length
      ? [
          jobTable(context, jobs),
          h("p", { class: "links" }, h("a", { href: context.link("jobs", { node: name }) }, "All of its jobs")),
        ]
      : empty(
          "No jobs yet",
          card.state === "paused" ? "It gets none while it is paused." : "Press Sync Now to run it.",
        );
    return [
      h(
        "div",
        { class: "heading" },
        h("h1", {}, name),
        h("span", { class: "soft row grow" }, healthBadge(card.health), capital(card.kind)),
        actions,
      ),
      h("div", {}, card.issues.length > 0 && section("Needs attention", issues(context, card))),
      h("div", {}, status.check && check.render(status.check)),
      h("div", { class: "pair" }, waiting(card, status, why), completeness(card, status)),
      h("div", {}, status.partitions && calendar.render(), status.backfills && backfill()),
      section("Recent jobs", recent),
    ];
  }

  return { title: name, load, render };
}
