// Draws a layout of the data flow as SVG: lanes at the back, then edges, gates and cards.

import { glyph } from "../components.js";
import { svg } from "../dom.js";
import { HEALTH_LABELS, describeLastRun, humanize, pluralize } from "../format.js";
import { CARD_WIDTH, MEMBER_HEIGHT, worstMember } from "./layout.js";

const CARD_PADDING = 12;

/** No card fits more characters than this on a line, so the rest need not be measured. */
const MAX_LINE_LENGTH = 120;

/** How far an edge that does not run from left to right swings out before it turns. */
const BACKWARD_BEND = 90;

const FONT_FAMILY = getComputedStyle(document.documentElement).getPropertyValue("--sans");
const textMeasurer = /** @type {CanvasRenderingContext2D} */ (
  document.createElement("canvas").getContext("2d")
);

/**
 * @typedef {object} DrawOptions
 * @property {Set<string> | null} [highlighted] If given, all other nodes are dimmed.
 * @property {Card} [selected]
 * @property {(name: string) => void} [onSelect] If given, the cards are buttons.
 * @property {(card: Card) => void} [onKeyboardFocus]
 */

/**
 * @param {Layout} layout
 * @param {Map<string, NodeSummary>} nodesByName
 * @param {DrawOptions} options
 */
export function drawFlow(layout, nodesByName, options = {}) {
  const { highlighted } = options;
  const edges = [];
  const gates = [];
  for (const route of layout.routes) {
    const { from, to, gate } = route.edge;
    const isDimmed = highlighted && !(highlighted.has(from) && highlighted.has(to));
    const classes = `${nodesByName.get(from)?.health}${isDimmed ? " dim" : ""}`;
    edges.push(drawEdge(route, classes));
    if (gate) gates.push(drawGate(route, classes));
  }

  const lanes = layout.lanes.map((lane) => drawLane(lane, layout.height));
  const cards = layout.cards.map((card) => drawCard(card, options));
  const layers = [lanes, edges, gates, cards];
  return layers.map((layer) => svg("g", {}, layer));
}

/**
 * @param {Lane} lane
 * @param {number} height
 */
function drawLane({ title, x, width }, height) {
  const background = svg("rect", { x, width, height, rx: 14 });
  const heading = svg("text", { x: x + 28, y: 32 }, title);
  return svg("g", { class: "lane" }, background, heading);
}

/**
 * @param {Route} route
 * @param {string} classes
 */
function drawEdge({ edge, points }, classes) {
  const [x, y] = points[points.length - 1];
  const line = svg("path", { d: curveThrough(points) });
  const arrowhead = svg("polygon", { points: `${x},${y} ${x - 7},${y - 4} ${x - 7},${y + 4}` });
  const attributes = { class: `edge ${classes}`, "data-key": `${edge.from} ${edge.to}` };
  return svg("g", attributes, line, arrowhead);
}

/**
 * Returns SVG path data for a smooth curve that is horizontal at each of the points.
 * @param {Point[]} points
 */
function curveThrough(points) {
  let path = `M${points[0].join(" ")}`;
  for (let index = 1; index < points.length; index++) {
    const [fromX, fromY] = points[index - 1];
    const [x, y] = points[index];
    const bend = x > fromX ? (x - fromX) / 2 : BACKWARD_BEND;
    path += `C${fromX + bend} ${fromY} ${x - bend} ${y} ${x} ${y}`;
  }
  return path;
}

/**
 * Draws the label of an edge's gate, just before the arrowhead.
 * @param {Route} route
 * @param {string} classes
 */
function drawGate({ edge, points }, classes) {
  const [x, y] = points[points.length - 1];
  return svg(
    "g",
    { class: `gate ${classes}`, transform: `translate(${x} ${y})` },
    svg("title", {}, `Gate on ${edge.check}: ${edge.gate}`),
    svg("rect", { x: -88, y: -10, width: 78, height: 20, rx: 10 }),
    svg("text", { x: -49, y: 4 }, edge.gate),
  );
}

/**
 * @param {Card} card
 * @param {DrawOptions} options
 */
function drawCard(card, options) {
  const summary = worstMember(card);
  const isShared = card.members.length > 1;
  const name = isShared ? (summary.target ?? "") : summary.node;
  const kind = isShared ? pluralize(card.members.length, "export") : humanize(summary.kind);
  const issue = summary.issues[0]?.text;

  const { highlighted } = options;
  const isDimmed = highlighted && !card.members.some((member) => highlighted.has(member.node));
  const attributes = {
    class: `card ${summary.health}${isDimmed ? " dim" : ""}`,
    transform: `translate(${card.x} ${card.y})`,
    "data-key": name,
    ...buttonAttributes(card, name, options),
  };

  return svg(
    "g",
    attributes,
    svg("title", {}, issue ? `${name}: ${issue}` : name),
    svg("rect", { width: CARD_WIDTH, height: card.height, rx: 10 }),
    glyphAt(summary.health, CARD_PADDING, CARD_PADDING),
    textLine("name", 36, 25, name),
    textLine("detail", CARD_PADDING, 47, `${kind} · ${summary.trigger.replace("_", " ")}`),
    textLine("detail", CARD_PADDING, 65, describeLastRun(summary)),
    issue && textLine("issue", CARD_PADDING, 85, issue),
    isShared && drawMembers(card),
  );
}

/**
 * Returns the attributes that make a card a button, or none if the drawing is not interactive.
 * @param {Card} card
 * @param {string} name
 * @param {DrawOptions} options
 */
function buttonAttributes(card, name, { selected, onSelect, onKeyboardFocus }) {
  if (!onSelect) return {};
  const summary = worstMember(card);
  return {
    role: "button",
    tabindex: 0,
    "aria-label": `${name}, ${summary.kind}: ${HEALTH_LABELS[summary.health]}`,
    "aria-pressed": String(card === selected),
    onclick: () => onSelect(summary.node),
    /** @param {{ target: Element }} event */
    onfocus(event) {
      if (event.target.matches(":focus-visible")) onKeyboardFocus?.(card);
    },
    /** @param {KeyboardEvent} event */
    onkeydown(event) {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      onSelect(summary.node);
    },
  };
}

/**
 * Lists the nodes of a shared card along its bottom.
 * @param {Card} card
 */
function drawMembers({ members, height }) {
  const bottom = height - 8;
  return members.map((member, index) => {
    const y = bottom - (members.length - index) * MEMBER_HEIGHT;
    const icon = glyphAt(member.health, CARD_PADDING, y + 3);
    return [icon, textLine("member", 34, y + 15, member.node)];
  });
}

/**
 * @param {string} tone
 * @param {number} x
 * @param {number} y
 */
function glyphAt(tone, x, y) {
  return svg("g", { transform: `translate(${x} ${y})` }, glyph(tone));
}

/**
 * Draws one line of a card, shortened to fit.
 * @param {string} className
 * @param {number} x
 * @param {number} y
 * @param {string} text
 */
function textLine(className, x, y, text) {
  const font = className === "name" ? "600 14px" : "12px";
  const maxWidth = CARD_WIDTH - x - CARD_PADDING;
  return svg("text", { class: className, x, y }, truncate(text, maxWidth, font));
}

/**
 * Shortens text to a width with an ellipsis, which SVG cannot do by itself.
 * @param {string} text
 * @param {number} maxWidth
 * @param {string} font The CSS weight and size.
 */
function truncate(text, maxWidth, font) {
  textMeasurer.font = `${font} ${FONT_FAMILY}`;
  const line = text.slice(0, MAX_LINE_LENGTH).replace(/[\s\p{Cc}]+/gu, " ");
  const fullWidth = textMeasurer.measureText(line).width;
  if (fullWidth <= maxWidth) return line;

  // Measuring is slow, so the search starts from an estimate of how much will fit.
  const characters = [...line];
  const kept = characters.slice(0, Math.ceil((characters.length * maxWidth) / fullWidth));
  const shortened = () => `${kept.join("")}…`;
  while (kept.length > 0 && textMeasurer.measureText(shortened()).width > maxWidth) {
    kept.pop();
  }
  return shortened();
}
