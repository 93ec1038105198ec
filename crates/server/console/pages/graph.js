// The Graph page: the whole data flow, with a toolbar and a side panel for the selected card.

import {
  definitionList,
  emptyProject,
  emptyState,
  healthBadge,
  issueList,
  jobLink,
  jobProgress,
  nodePath,
  statusBadge,
  statusIcon,
  syncButtons,
  timestamp,
} from "../components.js";
import { h, svg } from "../dom.js";
import { drawFlow } from "../flow/draw.js";
import { layOut, lineage } from "../flow/layout.js";
import { savePicture } from "../flow/picture.js";
import { Viewport, ZOOM_IN_FACTOR, ZOOM_OUT_FACTOR } from "../flow/viewport.js";
import { HEALTH_LABELS, compareHealth, humanize, jobDuration } from "../format.js";

/** The page opens at no less than this zoom, since smaller cards cannot be read. */
const MIN_READABLE_ZOOM = 0.5;

/**
 * @param {Context} context
 * @returns {Page}
 */
export function graphPage(context) {
  return new GraphPage(context);
}

class GraphPage {
  title = "Graph";
  #viewport = new Viewport();
  #layout = layOut([], []);
  /** The text in the search box, in lower case. */
  #search = "";
  /** @type {string | null} */
  #selectedName;
  #issuesOnly;
  /** Whether to fit the drawing to the canvas after the next draw. */
  #needsFit = true;
  /** Whether to pan to the selected card after the next draw. */
  #needsReveal = true;

  /** @param {Context} context */
  constructor(context) {
    this.context = context;
    this.#selectedName = context.query.get("node");
    this.#issuesOnly = context.query.has("issues");
  }

  render() {
    const { graph } = this.context;
    if (graph.nodes.length === 0) return emptyProject();

    const withIssues = graph.nodes.filter((summary) => summary.issues.length > 0);
    const shown = this.#issuesOnly ? this.#withNeighbours(withIssues) : graph.nodes;
    this.#layout = layOut(shown, graph.edges);
    const selectedCard = this.#selectedCard();

    const view = h(
      "div",
      { class: "view" },
      this.#canvas(selectedCard),
      this.#viewport.drawMinimap(this.#layout),
      legend(),
      shown.length === 0 &&
        emptyState("Nothing needs attention", "Turn off Issues only to see every node."),
    );
    /** @param {KeyboardEvent} event */
    const onkeydown = (event) => {
      if (event.key === "Escape") this.#select(null);
    };
    const panel = selectedCard && this.#panel(selectedCard);
    return [this.#toolbar(withIssues.length), h("div", { class: "stage", onkeydown }, view, panel)];
  }

  /** Positions the viewport, which needs the canvas to be in the document to know its size. */
  afterDraw() {
    const [canvas, minimap] = document.querySelectorAll("svg.canvas, svg.minimap");
    if (!(canvas instanceof SVGSVGElement && minimap instanceof SVGSVGElement)) return;

    const viewport = this.#viewport;
    if (canvas !== viewport.canvas) viewport.attach(canvas, minimap);

    const selectedCard = this.#selectedCard();
    if (this.#needsFit) viewport.fit(this.#layout, MIN_READABLE_ZOOM);
    if (this.#needsReveal && selectedCard) viewport.reveal(selectedCard);
    this.#needsFit = false;
    this.#needsReveal = false;

    document.onfullscreenchange = () => {
      this.#needsFit = true;
      this.context.redraw();
    };
  }

  #selectedCard() {
    return this.#layout.cardsByNode.get(this.#selectedName ?? "");
  }

  /**
   * Selects a node, or none, and records that in the address without reloading the page.
   * @param {string | null} name
   */
  #select(name) {
    this.#selectedName = name;
    this.#needsReveal = true;
    const query = { node: name, issues: this.#issuesOnly ? "only" : null };
    history.replaceState(null, "", this.context.link("graph", query));
    this.context.redraw();
  }

  /**
   * Returns the given nodes, their direct neighbours and the selected node, in the graph's order.
   * @param {NodeSummary[]} summaries
   */
  #withNeighbours(summaries) {
    const { nodes, edges } = this.context.graph;
    /** @type {Set<string | null>} */
    const given = new Set(summaries.map((summary) => summary.node));
    const wanted = new Set([...given, this.#selectedName]);
    for (const { from, to, check } of edges) {
      const ends = [from, to, check];
      if (!ends.some((name) => given.has(name))) continue;
      for (const name of ends) wanted.add(name);
    }
    return nodes.filter((summary) => wanted.has(summary.node));
  }

  /** @param {number} issueCount The number of nodes that have issues. */
  #toolbar(issueCount) {
    const viewport = this.#viewport;
    const zoomOut = () => viewport.zoomBy(ZOOM_OUT_FACTOR);
    const zoomIn = () => viewport.zoomBy(ZOOM_IN_FACTOR);
    const fullscreenLabel = document.fullscreenElement ? "Exit fullscreen" : "Fullscreen";
    return h(
      "div",
      { class: "toolbar" },
      this.#searchBox(),
      h(
        "button",
        { "aria-pressed": String(this.#issuesOnly), onclick: () => this.#toggleIssuesOnly() },
        "Issues only",
        h("span", { class: "count" }, issueCount),
      ),
      h("span", { class: "soft grow", role: "status" }, this.#searchStatus()),
      h("button", { "aria-label": "Zoom out", onclick: zoomOut }, "−"),
      h("button", { "aria-label": "Zoom in", onclick: zoomIn }, "+"),
      h("button", { onclick: () => viewport.fit(this.#layout) }, "Fit"),
      h("button", { onclick: toggleFullscreen }, fullscreenLabel),
      h("button", { onclick: () => savePicture(this.#layout, this.context) }, "Download PNG"),
    );
  }

  #toggleIssuesOnly() {
    this.#issuesOnly = !this.#issuesOnly;
    this.#needsFit = true;
    this.#select(null);
  }

  #searchBox() {
    return h("input", {
      type: "search",
      placeholder: "Find a node",
      "aria-label": "Find a node",
      oninput: (event) => {
        this.#search = event.target.value.trim().toLowerCase();
        this.context.redraw();
      },
      onkeydown: (event) => {
        if (event.key === "Enter" && this.#search) this.#selectNextMatch();
      },
    });
  }

  #searchMatches() {
    const names = [...this.#layout.cardsByNode.keys()];
    return names.filter((name) => name.toLowerCase().includes(this.#search));
  }

  #searchStatus() {
    if (!this.#search) return null;
    const count = this.#searchMatches().length;
    return count > 0 ? `${count} found. Enter goes to the next.` : "No node has that name.";
  }

  #selectNextMatch() {
    const matches = this.#searchMatches();
    const currentIndex = matches.indexOf(this.#selectedName ?? "");
    this.#select(matches[currentIndex + 1] ?? matches[0] ?? null);
  }

  /**
   * Returns the names to highlight: the search's matches, or else the selected card's lineage.
   * @param {Card | undefined} selectedCard
   */
  #highlightedNames(selectedCard) {
    if (this.#search) return new Set(this.#searchMatches());
    if (!selectedCard) return null;
    const names = selectedCard.members.map((member) => member.node);
    return lineage(names, this.context.graph.edges);
  }

  /** @param {Card | undefined} selectedCard */
  #canvas(selectedCard) {
    const viewport = this.#viewport;
    const flow = drawFlow(this.#layout, this.context.nodesByName, {
      highlighted: this.#highlightedNames(selectedCard),
      selected: selectedCard,
      onSelect: (name) => this.#select(name),
      onKeyboardFocus: (card) => viewport.reveal(card),
    });
    /** @param {{ target: Element }} event */
    const onclick = (event) => {
      const isBackgroundClick = !viewport.wasDragged && !event.target.closest(".card");
      if (isBackgroundClick) this.#select(null);
    };
    return svg(
      "svg",
      {
        class: "flow canvas",
        tabindex: 0,
        role: "group",
        "aria-label": "Data flow. The arrow keys pan, and + and - zoom.",
        onclick,
        onkeydown: (event) => viewport.onKeyDown(event),
      },
      svg("g", { transform: viewport.transform }, flow),
    );
  }

  /**
   * Describes each node of a card: the selected one first, then the others from the least healthy.
   * @param {Card} card
   */
  #panel(card) {
    /** @param {NodeSummary} member */
    const rank = (member) => (member.node === this.#selectedName ? 0 : 1);
    const members = card.members.toSorted((a, b) => rank(a) - rank(b) || compareHealth(a, b));
    const close = () => this.#select(null);
    return h(
      "aside",
      { "aria-label": "Node" },
      h("button", { class: "close", "aria-label": "Close", onclick: close }, "×"),
      members.map((member) => this.#nodeDetails(member)),
    );
  }

  /** @param {NodeSummary} summary */
  #nodeDetails(summary) {
    const { context } = this;
    const name = summary.node;
    const { edges } = context.graph;
    const inputs = edges
      .filter((edge) => edge.to === name)
      .map((edge) => this.#neighbour(edge.from, edge));
    const readers = edges
      .filter((edge) => edge.from === name || edge.check === name)
      .map((edge) => this.#neighbour(edge.to, edge));

    const target = summary.target && ` to ${summary.target}`;
    const detailsAddress = context.link(nodePath(name));
    const detailsLink = h("a", { class: "button", href: detailsAddress }, "Open details");
    const hasIssues = summary.issues.length > 0;
    const issues = hasIssues ? issueList(context, summary) : h("p", { class: "soft" }, "Nothing.");
    return h(
      "article",
      { "data-key": name },
      h("h2", {}, name),
      h("p", { class: "soft row" }, healthBadge(summary.health), humanize(summary.kind), target),
      h("p", { class: "row" }, syncButtons(context, summary), detailsLink),
      panelSection("Needs attention", issues),
      panelSection("Run", runDetails(context, summary)),
      neighbourSection("Reads from", inputs),
      neighbourSection("Feeds", readers),
    );
  }

  /**
   * Creates a list item that selects a neighbouring node.
   * @param {string} name
   * @param {Edge} edge The edge that makes it a neighbour.
   */
  #neighbour(name, edge) {
    const health = this.context.nodesByName.get(name)?.health ?? "new";
    /** @param {Event} event */
    const onclick = (event) => {
      event.preventDefault();
      this.#select(name);
    };
    return h(
      "li",
      {},
      statusIcon(health, HEALTH_LABELS[health]),
      h("a", { href: this.context.link("graph", { node: name }), onclick }, name),
      h("span", { class: "soft" }, edge.gate && `${edge.gate} gate on ${edge.check}`),
    );
  }
}

function toggleFullscreen() {
  if (document.fullscreenElement) {
    document.exitFullscreen();
  } else {
    document.querySelector("main")?.requestFullscreen();
  }
}

function legend() {
  const entries = Object.entries(HEALTH_LABELS).map(([health, label]) =>
    h("li", {}, statusIcon(health), label),
  );
  return h("ul", { class: "legend" }, entries);
}

/**
 * @param {string} title
 * @param {Child} content
 */
function panelSection(title, content) {
  return h("section", { "aria-label": title }, h("h3", {}, title), content);
}

/**
 * @param {string} title
 * @param {HTMLElement[]} items
 */
function neighbourSection(title, items) {
  if (items.length === 0) return null;
  return panelSection(title, h("ul", { class: "neighbours" }, items));
}

/**
 * @param {Context} context
 * @param {NodeSummary} summary
 */
function runDetails(context, { last_job: job, trigger, state }) {
  const lastRun = job && jobLink(context, job.id, timestamp(job.started_at ?? job.queued_at));
  return definitionList({
    "Last run": lastRun ?? "Never",
    Result: job && [statusBadge(job.status), jobProgress(job)],
    Took: job && jobDuration(job),
    Trigger: humanize(trigger),
    State: state === "current" ? "Up to date" : humanize(state),
  });
}
