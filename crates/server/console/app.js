// The console's entry point: routing, polling, and the frame around every page.
//
// An address has the form `#/ACCOUNT/TAB/SUBJECT?QUERY`, such as `#/shop/nodes/orders`. Each
// address gets a new page (see `Page` in types.d.ts). Once a second the page loads its data from
// the API and renders it, and the document is patched where it differs.

import { ApiError, NO_ANSWER, request, token, withQuery } from "./api.js";
import { code, emptyState, statusIcon } from "./components.js";
import { formHandler, h, patch, saveFile } from "./dom.js";
import { graphPage } from "./pages/graph.js";
import { homePage } from "./pages/home.js";
import { jobPage, jobsPage } from "./pages/jobs.js";
import { nodePage } from "./pages/node.js";
import { lastReadId, notificationsPage } from "./pages/notifications.js";
import { recordPage, recordsPage } from "./pages/records.js";

const POLL_MS = 1000;

/** A frozen server rejects no request, so a load that takes this long counts as unanswered. */
const STALL_MS = 5000;

/** The labels of the navigation bar, by path. */
const TABS = {
  "": "Home",
  graph: "Graph",
  jobs: "Jobs",
  records: "Records",
  notifications: "Notifications",
};

/**
 * The pages, by tab. A key that ends with `/` is for an address that has a subject.
 * @type {Record<string, (context: Context) => Page>}
 */
const PAGES = {
  "": homePage,
  graph: graphPage,
  jobs: jobsPage,
  "jobs/": jobPage,
  "nodes/": nodePage,
  records: recordsPage,
  "records/": recordPage,
  notifications: notificationsPage,
};

/** @typedef {{ name: string, access: string }} Account */
/** @typedef {{ tab: string, context: Context, page: Page, isLoaded: boolean }} View */

/**
 * The accounts that the user may see.
 * @type {Account[]}
 */
let accounts = [];
/**
 * The page for the current address.
 * @type {View | null}
 */
let view = null;
/**
 * Why the last load failed.
 * @type {ApiError | null}
 */
let loadError = null;
/** Why the user's last action or download failed. */
let actionError = "";
/** Whether the load in progress has taken longer than `STALL_MS`. */
let isStalled = false;
let newestNotificationId = 0;
/** The last load in the queue. */
let lastLoad = Promise.resolve();

const mustSignIn = () => loadError?.status === 401;

/**
 * Creates the page for the current address.
 * @returns {View}
 */
function openView() {
  const [path, queryString] = location.hash.replace(/^#\/?/, "").split("?");
  const [name, tab = "", subject = ""] = path.split("/").map(decodeURIComponent);
  const account = name ? accounts.find((candidate) => candidate.name === name) : accounts[0];
  if (!account) {
    throw new ApiError(404, `There is no account "${name}" here, or your token is not for it.`);
  }

  const context = createContext(account, subject, new URLSearchParams(queryString));
  const route = subject ? `${tab}/` : tab;
  const createPage = Object.hasOwn(PAGES, route) ? PAGES[route] : homePage;
  return { tab, context, page: createPage(context), isLoaded: false };
}

/**
 * @param {Account} account
 * @param {string} subject
 * @param {URLSearchParams} pageQuery
 */
function createContext(account, subject, pageQuery) {
  const root = encodeURIComponent(account.name);
  /** @type {(path: string, query?: Query, body?: object) => Promise<Response>} */
  const call = (path, query, body) => request(withQuery(`accounts/${root}/${path}`, query), body);

  /** @type {Context} */
  const context = {
    account: account.name,
    canOperate: account.access === "operator",
    subject,
    query: pageQuery,
    graph: { nodes: [], edges: [], departed: [], fault: null },
    nodesByName: new Map(),
    pendingActions: new Set(),
    async get(path, query) {
      const response = await call(path, query);
      return response.json();
    },
    async post(path, body = {}) {
      context.pendingActions.add(path);
      draw();
      await runAction(() => call(path, {}, body));
      await refresh();
      context.pendingActions.delete(path);
      draw();
    },
    async download(path, query, fileName) {
      await runAction(async () => {
        const response = await call(path, query);
        saveFile(await response.blob(), fileName);
      });
      draw();
    },
    link: (path, query) => withQuery(`#/${root}/${path}`, query),
    redraw: draw,
    refresh,
  };
  return context;
}

/**
 * Runs something that the user asked for, and keeps its error for the banner.
 * @param {() => Promise<unknown>} action
 */
async function runAction(action) {
  try {
    await action();
    actionError = "";
  } catch (error) {
    actionError = /** @type {Error} */ (error).message;
  }
}

/** Queues a load. Loads run one at a time, so that an older answer never replaces a newer one. */
function refresh() {
  lastLoad = lastLoad.then(loadAndDraw);
  return lastLoad;
}

async function loadAndDraw() {
  const watchdog = setTimeout(() => {
    isStalled = true;
    draw();
  }, STALL_MS);

  try {
    await load();
    loadError = null;
  } catch (error) {
    loadError = error instanceof ApiError ? error : new ApiError(400, String(error));
    if (mustSignIn()) {
      accounts = [];
      view = null;
    }
  }

  clearTimeout(watchdog);
  isStalled = false;
  draw();
}

/** Loads what every page needs, and then the current page's data. */
async function load() {
  if (accounts.length === 0) {
    const response = await request("accounts");
    accounts = (await response.json()).accounts;
  }

  view ??= openView();
  // The user may navigate during the requests, which replaces `view`.
  const loadingView = view;
  const { context, page } = loadingView;

  /** @type {[Promise<Graph>, Promise<Notifications>]} */
  const requests = [context.get("graph"), context.get("notifications", { limit: 1 })];
  const [graph, { notifications }] = await Promise.all(requests);
  context.graph = graph;
  context.nodesByName = new Map(graph.nodes.map((summary) => [summary.node, summary]));
  newestNotificationId = notifications[0]?.id ?? 0;

  await page.load?.();
  loadingView.isLoaded = true;
}

/** Brings the document up to date with what has been loaded. */
function draw() {
  if (mustSignIn()) {
    patch(document.body, h("main", { "data-key": "sign-in" }, signInForm()));
  } else if (view) {
    drawView(view);
  } else if (isStalled) {
    patch(document.body, banner(NO_ANSWER));
  } else {
    patch(document.body, loadError && errorWithoutView(loadError));
  }
}

/** @param {View} view */
function drawView({ tab, context, page, isLoaded }) {
  const banners = [connectionBanner(isLoaded), projectBanner(context.graph), actionBanner()];
  const content = isLoaded
    ? page.render()
    : loadError && emptyState("This cannot be shown", loadError.message);
  document.title = `${page.title} · ${context.account} · Plimsoll`;

  // In fullscreen only `main` is shown, so the banners move into it.
  const isFullscreen = Boolean(document.fullscreenElement);
  const isGraph = tab === "graph";
  const main = h(
    "main",
    { class: isGraph && "wide", tabindex: -1, "data-key": `${tab}/${context.subject}` },
    isGraph && h("div", { class: "banners" }, isFullscreen && banners),
    content,
  );
  patch(document.body, [header(context, tab), h("div", {}, !isFullscreen && banners), main]);

  if (isLoaded) page.afterDraw?.();
}

/**
 * @param {string} text
 * @param {...Child} controls
 */
function banner(text, ...controls) {
  const message = h("span", {}, text);
  return h("p", { class: "banner", role: "alert" }, statusIcon("failing"), message, controls);
}

/**
 * Warns that the page is out of date. A page that has never loaded shows the error as its content.
 * @param {boolean} isLoaded
 */
function connectionBanner(isLoaded) {
  if (isStalled) return banner(NO_ANSWER);
  return loadError && isLoaded && banner(loadError.message);
}

/** @param {Graph} graph */
function projectBanner({ fault: error }) {
  if (!error) return null;
  return banner(`The last edit of the project is broken, so the graph before it goes on: ${error}`);
}

function actionBanner() {
  if (!actionError) return null;
  const dismiss = () => {
    actionError = "";
    draw();
  };
  return banner(actionError, h("button", { onclick: dismiss }, "Dismiss"));
}

/**
 * Shows an error that came before any page could be opened, such as an unknown account.
 * @param {ApiError} error
 */
function errorWithoutView({ status, message }) {
  if (status !== 404) return banner(message);
  const homeLink = h("a", { href: "#/" }, "Go to the start page.");
  return h("main", { "data-key": "not-found" }, emptyState("Not found", message, " ", homeLink));
}

/**
 * @param {Context} context
 * @param {string} currentTab
 */
function header(context, currentTab) {
  const unreadCount = newestNotificationId - lastReadId(context);
  const unreadBadge = unreadCount > 0 && h("span", { class: "count", title: "New" }, unreadCount);
  const tabs = Object.entries(TABS).map(([path, label]) => {
    const attributes = { href: context.link(path), "aria-current": path === currentTab && "page" };
    return h("a", attributes, label, path === "notifications" && unreadBadge);
  });
  const logo = h("img", { src: "icon.svg", alt: "" });

  return h(
    "header",
    {},
    h("a", { class: "brand", href: context.link("") }, logo, "Plimsoll"),
    accountPicker(context.account),
    h("nav", { "aria-label": "Pages" }, tabs),
    !context.canOperate && h("span", { class: "soft" }, "Read-only"),
    h("button", { onclick: toggleTheme, title: "Switch between light and dark" }, "Theme"),
    token.get() && h("button", { onclick: signOut }, "Sign out"),
  );
}

/** @param {string} current The name of the account that is shown. */
function accountPicker(current) {
  if (accounts.length <= 1) return h("span", { class: "account" }, current);

  /** @param {{ target: HTMLSelectElement }} event */
  const onchange = (event) => {
    location.hash = `#/${encodeURIComponent(event.target.value)}/`;
  };
  const options = accounts.map(({ name }) =>
    h("option", { value: name, selected: name === current }, name),
  );
  return h("select", { "aria-label": "Account", "data-key": current, onchange }, options);
}

function toggleTheme() {
  const root = document.documentElement;
  const isDark = getComputedStyle(root).getPropertyValue("--scheme") === "dark";
  const theme = isDark ? "light" : "dark";
  root.dataset.theme = theme;
  localStorage.setItem("theme", theme);
}

function signInForm() {
  const onsubmit = formHandler((fields) => {
    token.set(fields.token);
    refresh();
  });
  const command = code("plimsoll token create NAME");
  const input = h("input", {
    name: "token",
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "off",
  });
  return h(
    "form",
    { class: "sheet sign-in", onsubmit },
    h("h1", {}, "Sign in to Plimsoll"),
    h("p", {}, "This server needs a token. Whoever runs it makes one with ", command, "."),
    h("label", {}, "Token", input),
    h("button", { class: "primary" }, "Sign in"),
    token.get() && h("p", { role: "alert" }, "That token is unknown, or has been revoked."),
  );
}

function signOut() {
  token.clear();
  location.reload();
}

async function onNavigate() {
  view = null;
  actionError = "";
  await refresh();
  if (document.activeElement === document.body) {
    document.querySelector("main")?.focus();
  }
}

addEventListener("hashchange", onNavigate);
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
while (true) {
  if (!document.hidden && !mustSignIn()) await refresh();
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
