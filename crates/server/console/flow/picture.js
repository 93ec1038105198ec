// Saves the drawing of the data flow as a PNG file, with a title and a legend.

import { glyph } from "../components.js";
import { saveFile, svg } from "../dom.js";
import { HEALTH_LABELS, localTime } from "../format.js";
import { drawFlow } from "./draw.js";

/** An SVG image sees no style sheet, so these properties are copied onto its elements. */
const STYLE_PROPERTIES = [
  "fill",
  "stroke",
  "stroke-width",
  "stroke-dasharray",
  "stroke-linecap",
  "stroke-linejoin",
  "opacity",
  "font-family",
  "font-size",
  "font-weight",
  "text-anchor",
];

// Every browser supports a canvas within these limits, which are in pixels.
const MAX_CANVAS_SIDE = 16_000;
const MAX_CANVAS_AREA = 64e6;

/** Pixels per unit of the drawing, unless the canvas would be too large. */
const PREFERRED_SCALE = 2;
const MARGIN = 24;
const TITLE_HEIGHT = 56;
const FOOTER_HEIGHT = 74;
const LEGEND_ENTRY_WIDTH = 180;

/**
 * @param {Layout} layout
 * @param {Context} context
 */
export async function savePicture(layout, context) {
  const now = localTime(Date.now());
  const legend = drawLegend();
  const width = Math.max(layout.width, legend.length * LEGEND_ENTRY_WIDTH) + 2 * MARGIN;
  const height = TITLE_HEIGHT + layout.height + FOOTER_HEIGHT;

  const flow = drawFlow(layout, context.nodesByName);
  const picture = svg(
    "svg",
    { class: "flow picture", width, height },
    svg("rect", { class: "paper", width, height }),
    svg("text", { class: "name", x: MARGIN, y: 36 }, `Data flow of ${context.account}, ${now}`),
    svg("g", { transform: `translate(${MARGIN} ${TITLE_HEIGHT})` }, flow),
    svg("g", { transform: `translate(${MARGIN} ${height - 46})` }, legend),
  );
  inlineStyles(picture);

  const date = now.slice(0, "YYYY-MM-DD".length);
  saveFile(await toPng(picture, width, height), `data-flow-${date}.png`);
}

/** Returns the legend's entries: one for each health, and one for gates. */
function drawLegend() {
  const healthEntries = Object.entries(HEALTH_LABELS).map(([health, label], index) =>
    svg(
      "g",
      { transform: `translate(${index * LEGEND_ENTRY_WIDTH} 0)` },
      svg("g", { class: `edge ${health}` }, svg("path", { d: "M0 8h32" })),
      svg("g", { transform: "translate(38 0)" }, glyph(health)),
      svg("text", { class: "member", x: 60, y: 12 }, label),
    ),
  );
  const gateEntry = svg(
    "g",
    { class: "gate", transform: `translate(${healthEntries.length * LEGEND_ENTRY_WIDTH} 0)` },
    svg("rect", { y: -2, width: 150, height: 20, rx: 10 }),
    svg("text", { x: 75, y: 12 }, "A gate, and what it does"),
  );
  return [...healthEntries, gateEntry];
}

/**
 * Copies the styles that the page would give to a picture's shapes into their attributes.
 * @param {SVGElement} picture
 */
function inlineStyles(picture) {
  // Styles are computed only inside the document. All are read before any is written, so that the
  // browser computes them once.
  document.documentElement.append(picture);
  const shapes = [...picture.querySelectorAll("rect, text, path, circle, polygon")];
  const styledShapes = shapes.map((shape) => {
    const style = getComputedStyle(shape);
    return { shape, values: STYLE_PROPERTIES.map((name) => style.getPropertyValue(name)) };
  });
  picture.remove();

  for (const { shape, values } of styledShapes) {
    for (const [index, name] of STYLE_PROPERTIES.entries()) {
      shape.setAttribute(name, values[index]);
    }
  }
}

/**
 * @param {SVGElement} picture
 * @param {number} width
 * @param {number} height
 */
async function toPng(picture, width, height) {
  const source = new XMLSerializer().serializeToString(picture);
  const image = new Image();
  image.src = URL.createObjectURL(new Blob([source], { type: "image/svg+xml" }));
  await image.decode();

  const scale = Math.min(
    PREFERRED_SCALE,
    MAX_CANVAS_SIDE / Math.max(width, height),
    Math.sqrt(MAX_CANVAS_AREA / width / height),
  );
  const canvas = new OffscreenCanvas(Math.floor(width * scale), Math.floor(height * scale));
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  return canvas.convertToBlob();
}
