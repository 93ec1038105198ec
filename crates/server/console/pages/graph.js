// The whole flow, and one card's panel.

import { h, s } from "../dom.js";
import { drawFlow, legend } from "../flow/draw.js";
import { layOut, lineage } from "../flow/layout.js";
import { savePicture } from "../flow/picture.js";
import { Viewport } from "../flow/viewport.js";
import { badge, code, dot, empty, facts, healthBadge, issues, nodePath, progress, syncButton, when } from "../parts.js";
import { HEALTH, byHealth, capital, took } from "../words.js";

/** Below this no card can be read. */
const FIRST_ZOOM = 0.5;

export const noNodes = () =>
  empty(
    "This project has no nodes",
    "Add some to ",
    code("plimsoll.yaml"),
    ", or let ",
    code("plimsoll init"),
    " write it. They appear here as you save.",
  );

/** @param {Context} context @returns {Page} */
export function graphPage(context) {
  const viewport = new Viewport();
  let [chosen, search, issuesOnly, mustFit, mustReveal] = [
    context.query.get("node"),
    "",
    context.query.has("issues"),
    true,
    true,
  ];
  let layout = layOut([], []);

  /** @param {string | null} name */
  function choose(name) {
    [chosen, mustReveal] = [name, true];
    history.replaceState(null, "", context.link("graph", { node: chosen, issues: issuesOnly ? "only" : null }));
    context.redraw();
  }

  function shown() {
    const { nodes, edges } = context.graph;
    const ailing = new Set(nodes.filter((card) => card.issues.length).map((card) => card.node));
    const near = edges.flatMap(({ from, to, check }) =>
      ailing.has(from) || ailing.has(to) || ailing.has(check ?? "") ? [from, to, check] : [],
    );
    const wanted = new Set([...ailing, ...near, chosen]);
    return { count: ailing.size, nodes: issuesOnly ? nodes.filter((card) => wanted.has(card.node)) : nodes };
  }

  const matches = () => [...layout.boxOf.keys()].filter((name) => name.toLowerCase().includes(search));

  /** @param {number} count */
  function toolbar(count) {
    const oninput = (/** @type {{ target: HTMLInputElement }} */ event) => (
      (search = event.target.value.trim().toLowerCase()),
      context.redraw()
    );
    const onkeydown = (/** @type {KeyboardEvent} */ event) =>
      event.key === "Enter" &&
      search &&
      choose(matches()[(matches().indexOf(chosen ?? "") + 1) % matches().length] ?? null);
    const fullscreen = () =>
      document.fullscreenElement ? document.exitFullscreen() : document.querySelector("main")?.requestFullscreen();
    return h(
      "div",
      { class: "toolbar" },
      h("input", { type: "search", placeholder: "Find a node", "aria-label": "Find a node", oninput, onkeydown }),
      h(
        "button",
        {
          "aria-pressed": String(issuesOnly),
          onclick: () => (([issuesOnly, mustFit] = [!issuesOnly, true]), choose(null)),
        },
        "Issues only",
        h("span", { class: "count" }, count),
      ),
      h(
        "span",
        { class: "soft grow", role: "status" },
        search && (matches().length ? `${matches().length} found. Enter goes to the next.` : "No node has that name."),
      ),
      h("button", { "aria-label": "Zoom out", onclick: () => viewport.scale(0.8) }, "−"),
      h("button", { "aria-label": "Zoom in", onclick: () => viewport.scale(1.25) }, "+"),
      h("button", { onclick: () => viewport.fit(layout) }, "Fit"),
      h("button", { onclick: fullscreen }, document.fullscreenElement ? "Exit fullscreen" : "Fullscreen"),
      h("button", { onclick: () => savePicture(layout, context) }, "Download PNG"),
    );
  }

  /** @param {string} title @param {[string, string | null][]} all Each with a remark. */
  function neighbours(title, all) {
    const each = all.map(([name, remark]) => {
      const [health, onclick] = [
        context.cards.get(name)?.health ?? "new",
        (/** @type {Event} */ event) => (event.preventDefault(), choose(name)),
      ];
      return h(
        "li",
        {},
        dot(health, HEALTH[health]),
        h("a", { href: context.link("graph", { node: name }), onclick }, name),
        h("span", { class: "soft" }, remark),
      );
    });
    return (
      all.length > 0 &&
      h("section", { "aria-label": title }, h("h3", {}, title), h("ul", { class: "neighbours" }, each))
    );
  }

  /** @param {Card} card */
  function about(card) {
    const [{ edges }, job] = [context.graph, card.last_job];
    const gate = (/** @type {Edge} */ edge) => edge.gate && `${edge.gate} gate on ${edge.check}`;
    const run = {
      "Last run": job
        ? h("a", { href: context.link(`jobs/${job.id}`) }, when(job.started_at ?? job.queued_at))
        : "Never",
      Result: job && [badge(job.status), progress(job)],
      Took: job && took(job),
      Trigger: capital(card.trigger),
      State: card.state === "current" ? "Up to date" : capital(card.state),
    };
    return h(
      "article",
      { "data-key": card.node },
      h("h2", {}, card.node),
      h("p", { class: "soft row" }, healthBadge(card.health), capital(card.kind), card.target && ` to ${card.target}`),
      h(
        "p",
        { class: "row" },
        syncButton(context, card),
        h("a", { class: "button", href: context.link(nodePath(card.node)) }, "Open details"),
      ),
      h(
        "section",
        { "aria-label": "Needs attention" },
        h("h3", {}, "Needs attention"),
        card.issues.length ? issues(context, card) : h("p", { class: "soft" }, "Nothing."),
      ),
      h("section", { "aria-label": "Run" }, h("h3", {}, "Run"), facts(run)),
      neighbours(
        "Reads from",
        edges.filter((edge) => edge.to === card.node).map((edge) => [edge.from, gate(edge)]),
      ),
      neighbours(
        "Feeds",
        edges
          .filter((edge) => edge.from === card.node || edge.check === card.node)
          .map((edge) => [edge.to, gate(edge)]),
      ),
    );
  }

  function render() {
    if (!context.graph.nodes.length) return noNodes();
    const { count, nodes } = shown();
    layout = layOut(nodes, context.graph.edges);
    const selected = layout.boxOf.get(chosen ?? "");
    const members = selected?.members.toSorted(
      (a, b) => Number(b.node === chosen) - Number(a.node === chosen) || byHealth(a, b),
    );
    const lit = search
      ? new Set(matches())
      : members &&
        lineage(
          members.map((card) => card.node),
          context.graph.edges,
        );
    const onclick = (/** @type {{ target: Element }} */ event) =>
      viewport.wasDragged || event.target.closest(".card") || choose(null);
    const canvas = s(
      "svg",
      {
        class: "flow canvas",
        tabindex: 0,
        role: "group",
        "aria-label": "Data flow. The arrow keys pan, and + and - zoom.",
        onclick,
        onkeydown: (event) => viewport.steer(event),
      },
      s(
        "g",
        { transform: viewport.transform },
        drawFlow(layout, context.cards, { lit, selected, choose, reveal: (box) => viewport.reveal(box) }),
      ),
    );
    const key = h(
      "ul",
      { class: "legend" },
      legend().map((entry) => h("li", {}, entry)),
    );
    return [
      toolbar(count),
      h(
        "div",
        { class: "stage", onkeydown: (event) => event.key === "Escape" && choose(null) },
        h(
          "div",
          { class: "view" },
          canvas,
          viewport.minimap(layout),
          key,
          !nodes.length && empty("Nothing needs attention", "Turn off Issues only to see every node."),
        ),
        members &&
          h(
            "aside",
            { "aria-label": "Node" },
            h("button", { class: "close", "aria-label": "Close", onclick: () => choose(null) }, "×"),
            members.map(about),
          ),
      ),
    ];
  }

  function drawn() {
    const [canvas, minimap] = document.querySelectorAll("svg.canvas, svg.minimap");
    if (!(canvas instanceof SVGSVGElement && minimap instanceof SVGSVGElement)) return;
    if (canvas !== viewport.canvas) viewport.attach(canvas, minimap);
    const selected = layout.boxOf.get(chosen ?? "");
    if (mustFit) viewport.fit(layout, FIRST_ZOOM);
    if (mustReveal && selected) viewport.reveal(selected);
    mustFit = mustReveal = false;
    document.onfullscreenchange = () => ((mustFit = true), context.redraw());
  }

  return { title: "Graph", render, drawn };
}
