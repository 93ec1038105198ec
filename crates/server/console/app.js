// The frame around the pages: which one shows, for which account, and keeping it current.

import { NO_ANSWER, Refusal, request, token, withQuery } from "./api.js";
import { h, patch, save, submitted } from "./dom.js";
import { graphPage } from "./pages/graph.js";
import { homePage } from "./pages/home.js";
import { jobPage, jobsPage } from "./pages/jobs.js";
import { nodePage } from "./pages/node.js";
import { lastRead, notificationsPage } from "./pages/notifications.js";
import { recordPage, recordsPage } from "./pages/records.js";
import { code, dot, empty } from "./parts.js";

const POLL_MS = 1000;
/** A frozen server refuses no request, so a load that takes longer than this counts as unanswered. */
const PATIENCE_MS = 5000;
const TABS = { "": "Home", graph: "Graph", jobs: "Jobs", records: "Records", notifications: "Notifications" };
/** One that ends with `/` has a subject. @type {Record<string, (context: Context) => Page>} */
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

/** @type {{ name: string, access: string }[]} */
let accounts = [];
/** @type {{ tab: string, context: Context, page: Page, isLoaded: boolean } | null} */
let view = null;
/** Why the last load failed. @type {Refusal | null} */
let trouble = null;
/** Why the last order failed. */
let refused = "";
/** Whether the load that is under way has outlasted our patience. */
let isStalled = false;
let newestNotice = 0;
let loading = Promise.resolve();

const mustSignIn = () => trouble?.status === 401;

function open() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const [name, tab = "", subject = ""] = path.split("/").map(decodeURIComponent);
  const account = name ? accounts.find((granted) => granted.name === name) : accounts[0];
  if (!account) throw new Refusal(404, `There is no account "${name}" here, or your token is not for it.`);
  const root = encodeURIComponent(account.name);
  /** @param {string} path @param {Query} [query] @param {object} [body] */
  const call = (path, query, body) => request(withQuery(`accounts/${root}/${path}`, query), body);
  /** @param {() => Promise<unknown>} work */
  const attempt = async (work) =>
    (refused = await work().then(
      () => "",
      (/** @type {Error} */ error) => error.message,
    ));
  /** @type {Context} */
  const context = {
    account: account.name,
    mayOrder: account.access === "operator",
    subject,
    query: new URLSearchParams(query),
    graph: { nodes: [], edges: [], departed: [], fault: null },
    cards: new Map(),
    ordered: new Set(),
    get: async (path, query) => (await call(path, query)).json(),
    async order(path, body = {}) {
      context.ordered.add(path);
      draw();
      await attempt(() => call(path, {}, body));
      await refresh();
      context.ordered.delete(path);
      draw();
    },
    download: (path, query, file) => attempt(async () => save(await (await call(path, query)).blob(), file)).then(draw),
    link: (path, query) => withQuery(`#/${root}/${path}`, query),
    redraw: draw,
    refresh,
  };
  const key = subject ? `${tab}/` : tab;
  return { tab, context, page: (Object.hasOwn(PAGES, key) ? PAGES[key] : homePage)(context), isLoaded: false };
}

async function load() {
  const watchdog = setTimeout(() => {
    isStalled = true;
    draw();
  }, PATIENCE_MS);
  try {
    if (!accounts.length) accounts = (await (await request("accounts")).json()).accounts;
    const own = (view ??= open());
    const { context, page } = own;
    const [graph, { notifications }] = /** @type {[Graph, Notifications]} */ (
      await Promise.all([context.get("graph"), context.get("notifications", { limit: 1 })])
    );
    [context.graph, context.cards, newestNotice] = [
      graph,
      new Map(graph.nodes.map((card) => [card.node, card])),
      notifications[0]?.id ?? 0,
    ];
    await page.load?.();
    [own.isLoaded, trouble] = [true, null];
  } catch (error) {
    trouble = error instanceof Refusal ? error : new Refusal(400, String(error));
    if (mustSignIn()) [accounts, view] = [[], null];
  }
  clearTimeout(watchdog);
  isStalled = false;
  draw();
}

/** One at a time, so that an older answer never replaces a newer. */
function refresh() {
  return (loading = loading.then(load));
}

function toggleTheme() {
  const isDark = getComputedStyle(document.documentElement).getPropertyValue("--scheme") === "dark";
  localStorage.setItem("theme", (document.documentElement.dataset.theme = isDark ? "light" : "dark"));
}

/** @param {Context} context @param {string} current */
function bar(context, current) {
  const unread = newestNotice - lastRead(context);
  const tabs = Object.entries(TABS).map(([path, label]) =>
    h(
      "a",
      { href: context.link(path), "aria-current": path === current && "page" },
      label,
      path === "notifications" && unread > 0 && h("span", { class: "count", title: "New" }, unread),
    ),
  );
  const onchange = (/** @type {{ target: HTMLSelectElement }} */ event) =>
    (location.hash = `#/${encodeURIComponent(event.target.value)}/`);
  const choices = accounts.map(({ name }) => h("option", { value: name, selected: name === context.account }, name));
  return h(
    "header",
    {},
    h("a", { class: "brand", href: context.link("") }, h("img", { src: "icon.svg", alt: "" }), "Plimsoll"),
    accounts.length > 1
      ? h("select", { "aria-label": "Account", "data-key": context.account, onchange }, choices)
      : h("span", { class: "account" }, context.account),
    h("nav", { "aria-label": "Pages" }, tabs),
    !context.mayOrder && h("span", { class: "soft" }, "Read-only"),
    h("button", { onclick: toggleTheme, title: "Switch between light and dark" }, "Theme"),
    token.get() && h("button", { onclick: () => (token.clear(), location.reload()) }, "Sign out"),
  );
}

function signIn() {
  const onsubmit = submitted((fields) => (token.set(fields.token), refresh()));
  return h(
    "form",
    { class: "sheet sign-in", onsubmit },
    h("h1", {}, "Sign in to Plimsoll"),
    h("p", {}, "This server needs a token. Whoever runs it makes one with ", code("plimsoll token create NAME"), "."),
    h(
      "label",
      {},
      "Token",
      h("input", { name: "token", type: "password", required: true, autofocus: true, autocomplete: "off" }),
    ),
    h("button", { class: "primary" }, "Sign in"),
    token.get() && h("p", { role: "alert" }, "That token is unknown, or has been revoked."),
  );
}

/** @param {string} text @param {...Child} more */
const banner = (text, ...more) => h("p", { class: "banner", role: "alert" }, dot("failing"), h("span", {}, text), more);

/** @param {Refusal} refusal */
function withoutAccount({ status, message }) {
  if (status !== 404) return banner(message);
  const home = h("a", { href: "#/" }, "Go to the start page.");
  return h("main", { "data-key": "not-found" }, empty("Not found", message, " ", home));
}

function draw() {
  if (mustSignIn()) return patch(document.body, h("main", { "data-key": "sign-in" }, signIn()));
  if (!view) return patch(document.body, isStalled ? banner(NO_ANSWER) : trouble && withoutAccount(trouble));
  const { tab, context, page, isLoaded } = view;
  const banners = [
    isStalled ? banner(NO_ANSWER) : trouble && isLoaded && banner(trouble.message),
    context.graph.fault &&
      banner(`The last edit of the project is broken, so the graph before it goes on: ${context.graph.fault}`),
    refused && banner(refused, h("button", { onclick: () => ((refused = ""), draw()) }, "Dismiss")),
  ];
  const content = isLoaded ? page.render() : trouble && empty("This cannot be shown", trouble.message);
  document.title = `${page.title} · ${context.account} · Plimsoll`;
  // In fullscreen only `main` is shown, so the banners move into it.
  const isFullscreen = Boolean(document.fullscreenElement);
  patch(document.body, [
    bar(context, tab),
    h("div", {}, !isFullscreen && banners),
    h(
      "main",
      { class: tab === "graph" && "wide", tabindex: -1, "data-key": `${tab}/${context.subject}` },
      tab === "graph" && h("div", { class: "banners" }, isFullscreen && banners),
      content,
    ),
  ]);
  if (isLoaded) page.drawn?.();
}

addEventListener("hashchange", async () => {
  [view, refused] = [null, ""];
  await refresh();
  if (document.activeElement === document.body) document.querySelector("main")?.focus();
});
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
for (;;) {
  if (!document.hidden && !mustSignIn()) await refresh();
  await new Promise((wake) => setTimeout(wake, POLL_MS));
}
