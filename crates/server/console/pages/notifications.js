// Notifications, and the deliveries that have failed.

import { h } from "../dom.js";
import { code, dot, empty, nodePath, pager, section, table, when } from "../parts.js";

/** @type {Record<string, string>} */
const TONES = { node_recovered: "healthy", daily_summary: "active" };

/** The newest that this browser has shown. @param {Context} context */
export const lastRead = (context) => Number(localStorage.getItem(`read ${context.account}`));

/** @param {Context} context @returns {Page} */
export function notificationsPage(context) {
  const readBefore = lastRead(context);
  /** @type {Notifications} */
  let page;

  async function load() {
    page = await context.get("notifications", { cursor: context.query.get("cursor"), limit: 50 });
    if (!context.query.has("cursor"))
      localStorage.setItem(`read ${context.account}`, String(page.notifications[0]?.id ?? 0));
  }

  /** @param {Notice} notice */
  function entry({ id, kind, at, node, job, title, text }) {
    const links = [
      node && h("a", { href: context.link(nodePath(node)) }, `Go to ${node}`),
      job && h("a", { href: context.link(`jobs/${job}`) }, `Log of job ${job}`),
    ];
    const heading = h(
      "p",
      { class: "row" },
      h("strong", {}, title),
      id > readBefore && h("span", { class: "count" }, "New"),
      h("span", { class: "soft" }, when(at)),
    );
    return h(
      "li",
      {},
      dot(TONES[kind] ?? "failing"),
      h("div", {}, heading, h("p", {}, text), h("p", { class: "links" }, links)),
    );
  }

  function render() {
    const none = empty(
      "No notifications",
      "Each incident gets one here. For email or Slack too, add ",
      code("notifications"),
      " to the project file.",
    );
    return [
      h("h1", {}, "Notifications"),
      page.undelivered.length > 0 &&
        section(
          "Not delivered yet",
          table(
            ["Channel", "Notification", "Error", "Next try"],
            page.undelivered.map((own) => [own.channel, own.title, own.error, when(own.retry_at)]),
          ),
        ),
      h(
        "section",
        { class: "sheet" },
        page.notifications.length ? h("ul", { class: "issues notices" }, page.notifications.map(entry)) : none,
        pager(context, "notifications", page.next, "Older ones"),
      ),
    ];
  }

  return { title: "Notifications", load, render };
}
