// Draws a layout as SVG.

import { s } from "../dom.js";
import { dot, glyph } from "../parts.js";
import { HEALTH, capital, counted, lastRun } from "../words.js";
import { MEMBER, WIDTH, worst } from "./layout.js";

const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));
const FAMILY = getComputedStyle(document.documentElement).getPropertyValue("--sans");

/** SVG does not cut text short by itself. @param {string} text @param {number} width @param {string} font */
function fitted(text, width, font) {
  ruler.font = `${font} ${FAMILY}`;
  const letters = [...text.slice(0, 120).replace(/[\s\p{Cc}]+/gu, " ")];
  const whole = ruler.measureText(letters.join("")).width;
  if (whole <= width) return letters.join("");
  letters.length = Math.ceil((letters.length * width) / whole);
  while (letters.length && ruler.measureText(`${letters.join("")}…`).width > width) letters.pop();
  return `${letters.join("")}…`;
}

/** @param {string} style @param {number} x @param {number} y @param {string} text */
const line = (style, x, y, text) =>
  s("text", { class: style, x, y }, fitted(text, WIDTH - x - 12, style === "name" ? "600 14px" : "12px"));

/** @param {string} tone @param {number} x @param {number} y */
const mark = (tone, x, y) => s("g", { transform: `translate(${x} ${y})` }, glyph(tone));

/** @typedef {{ lit?: Set<string> | null, selected?: Box, choose?: (name: string) => void, reveal?: (box: Box) => void }} Options */

/** @param {Box} box @param {Options} options */
function card(box, { lit, selected, choose, reveal }) {
  const [own, isShared] = [worst(box), box.members.length > 1];
  const [name, issue] = [isShared ? (own.target ?? "") : own.node, own.issues[0]?.text];
  const isDim = lit && !box.members.some((member) => lit.has(member.node));
  const controls = choose && {
    role: "button",
    tabindex: 0,
    "aria-label": `${name}, ${own.kind}: ${HEALTH[own.health]}`,
    "aria-pressed": String(box === selected),
    onclick: () => choose(own.node),
    onfocus: (/** @type {{ target: Element }} */ event) => event.target.matches(":focus-visible") && reveal?.(box),
    onkeydown: (/** @type {KeyboardEvent} */ event) =>
      ["Enter", " "].includes(event.key) && (event.preventDefault(), choose(own.node)),
  };
  const members = box.members.map((member, place) => {
    const y = box.height - 8 - (box.members.length - place) * MEMBER;
    return [mark(member.health, 12, y + 3), line("member", 34, y + 15, member.node)];
  });
  return s(
    "g",
    {
      class: `card ${own.health}${isDim ? " dim" : ""}`,
      transform: `translate(${box.x} ${box.y})`,
      "data-key": name,
      ...controls,
    },
    s("title", {}, issue ? `${name}: ${issue}` : name),
    s("rect", { width: WIDTH, height: box.height, rx: 10 }),
    mark(own.health, 12, 12),
    line("name", 36, 25, name),
    line(
      "detail",
      12,
      47,
      `${isShared ? counted(box.members.length, "export") : capital(own.kind)} · ${own.trigger.replace("_", " ")}`,
    ),
    line("detail", 12, 65, lastRun(own)),
    issue && line("issue", 12, 85, issue),
    isShared && members,
  );
}

/** @param {Point[]} points */
function path([start, ...rest]) {
  const steps = rest.map(([x, y], place) => {
    const [fromX, fromY] = rest[place - 1] ?? start;
    const bend = x > fromX ? (x - fromX) / 2 : 90;
    return `C${fromX + bend} ${fromY} ${x - bend} ${y} ${x} ${y}`;
  });
  return `M${start.join(" ")}${steps.join("")}`;
}

/** @param {Layout} layout @param {Map<string, Card>} cards @param {Options} options */
export function drawFlow(layout, cards, options = {}) {
  const style = (/** @type {Edge} */ { from, to }) =>
    `${cards.get(from)?.health}${options.lit && !(options.lit.has(from) && options.lit.has(to)) ? " dim" : ""}`;
  const lanes = layout.lanes.map(({ title, x, width }) =>
    s(
      "g",
      { class: "lane" },
      s("rect", { x, width, height: layout.height, rx: 14 }),
      s("text", { x: x + 28, y: 32 }, title),
    ),
  );
  const edges = layout.routes.map(({ edge, points }) => {
    const [x, y] = points[points.length - 1];
    return s(
      "g",
      { class: `edge ${style(edge)}`, "data-key": `${edge.from} ${edge.to}` },
      s("path", { d: path(points) }),
      s("polygon", { points: `${x},${y} ${x - 7},${y - 4} ${x - 7},${y + 4}` }),
    );
  });
  const gates = layout.routes.map(({ edge, points }) => {
    const [x, y] = points[points.length - 1];
    const label = edge.gate && [
      s("title", {}, `Gate on ${edge.check}: ${edge.gate}`),
      s("rect", { x: -88, y: -10, width: 78, height: 20, rx: 10 }),
      s("text", { x: -49, y: 4 }, edge.gate),
    ];
    return label && s("g", { class: `gate ${style(edge)}`, transform: `translate(${x} ${y})` }, label);
  });
  return [lanes, edges, gates, layout.boxes.map((box) => card(box, options))].map((layer) => s("g", {}, layer));
}

export const legend = () => Object.entries(HEALTH).map(([health, label]) => [dot(health), label]);
