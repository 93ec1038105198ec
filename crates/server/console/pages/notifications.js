// The Notifications page: what has been announced, and the deliveries that have failed.
//
// The browser's local storage remembers the newest notification that the user has seen.

import {
  code,
  emptyState,
  logLink,
  nodeLink,
  pageLinks,
  section,
  statusIcon,
  table,
  timestamp,
} from "../components.js";
import { h } from "../dom.js";

const PAGE_SIZE = 50;

/**
 * The icon of each kind of notification that does not report a failure.
 * @type {Record<string, string>}
 */
const TONES_BY_KIND = { node_recovered: "healthy", daily_summary: "active" };

/**
 * @param {Context} context
 * @returns {Page}
 */
export function notificationsPage(context) {
  // This is read once, so that new notifications stay marked for as long as the page is open.
  const previouslyReadId = lastReadId(context);
  /** @type {Notifications} */
  let page;

  async function load() {
    const cursor = context.query.get("cursor");
    page = await context.get("notifications", { cursor, limit: PAGE_SIZE });

    const isFirstPage = cursor === null;
    if (isFirstPage) {
      const newestId = page.notifications[0]?.id ?? 0;
      localStorage.setItem(storageKey(context), String(newestId));
    }
  }

  function render() {
    const items = page.notifications.map((entry) => listItem(context, entry, previouslyReadId));
    const listing =
      items.length > 0 ? h("ul", { class: "issues notices" }, items) : noNotifications();
    const links = pageLinks(context, "notifications", page.next, "Older ones");
    return [
      h("h1", {}, "Notifications"),
      undeliveredSection(page),
      h("section", { class: "sheet" }, listing, links),
    ];
  }

  return { title: "Notifications", load, render };
}

/**
 * Returns the id of the newest notification that this browser has shown, or 0.
 * @param {Context} context
 */
export function lastReadId(context) {
  return Number(localStorage.getItem(storageKey(context)));
}

/** @param {Context} context */
function storageKey(context) {
  return `read ${context.account}`;
}

/**
 * @param {Context} context
 * @param {NotificationEntry} entry
 * @param {number} previouslyReadId
 */
function listItem(context, { id, kind, at, node, job, title, text }, previouslyReadId) {
  const heading = h(
    "p",
    { class: "row" },
    h("strong", {}, title),
    id > previouslyReadId && h("span", { class: "count" }, "New"),
    h("span", { class: "soft" }, timestamp(at)),
  );
  const links = [node && nodeLink(context, node, `Go to ${node}`), job && logLink(context, job)];
  const body = h("div", {}, heading, h("p", {}, text), h("p", { class: "links" }, links));
  return h("li", {}, statusIcon(TONES_BY_KIND[kind] ?? "failing"), body);
}

/** @param {Notifications} page */
function undeliveredSection({ undelivered }) {
  if (undelivered.length === 0) return null;
  const headings = ["Channel", "Notification", "Error", "Next try"];
  const rows = undelivered.map((delivery) => [
    delivery.channel,
    delivery.title,
    delivery.error,
    timestamp(delivery.retry_at),
  ]);
  return section("Not delivered yet", table(headings, rows));
}

function noNotifications() {
  return emptyState(
    "No notifications",
    "Each incident gets one here. For email or Slack too, add ",
    code("notifications"),
    " to the project file.",
  );
}
