// The drawing as a PNG file, with a legend.

import { s, save } from "../dom.js";
import { glyph } from "../parts.js";
import { HEALTH, local } from "../words.js";
import { drawFlow } from "./draw.js";

/** A picture sees no style sheet, so these go into it. */
const PROPERTIES = [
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
/** What every browser's canvas takes. */
const MOST = { side: 16_000, area: 64e6 };
const MARGIN = 24;
const ENTRY = 180;

/** @param {Layout} layout @param {Context} context */
export async function savePicture(layout, context) {
  const [now, entries] = [local(Date.now()), Object.entries(HEALTH)];
  const [width, height] = [Math.max(layout.width, (entries.length + 1) * ENTRY) + 2 * MARGIN, layout.height + 130];
  const legend = entries.map(([health, label], place) =>
    s(
      "g",
      { transform: `translate(${place * ENTRY} 0)` },
      s("g", { class: `edge ${health}` }, s("path", { d: "M0 8h32" })),
      s("g", { transform: "translate(38 0)" }, glyph(health)),
      s("text", { class: "member", x: 60, y: 12 }, label),
    ),
  );
  const gate = s(
    "g",
    { class: "gate", transform: `translate(${entries.length * ENTRY} 0)` },
    s("rect", { y: -2, width: 150, height: 20, rx: 10 }),
    s("text", { x: 75, y: 12 }, "A gate, and what it does"),
  );
  const picture = s(
    "svg",
    { class: "flow picture", width, height },
    s("rect", { class: "paper", width, height }),
    s("text", { class: "name", x: MARGIN, y: 36 }, `Data flow of ${context.account}, ${now}`),
    s("g", { transform: `translate(${MARGIN} 56)` }, drawFlow(layout, context.cards)),
    s("g", { transform: `translate(${MARGIN} ${height - 46})` }, legend, gate),
  );
  document.documentElement.append(picture);
  const styles = [...picture.querySelectorAll("rect, text, path, circle, polygon")].map((element) => {
    const style = getComputedStyle(element);
    return { element, values: PROPERTIES.map((name) => style.getPropertyValue(name)) };
  });
  picture.remove();
  for (const { element, values } of styles)
    values.forEach((value, place) => element.setAttribute(PROPERTIES[place], value));

  const image = Object.assign(new Image(), {
    src: URL.createObjectURL(new Blob([new XMLSerializer().serializeToString(picture)], { type: "image/svg+xml" })),
  });
  await image.decode();
  const scale = Math.min(2, MOST.side / Math.max(width, height), Math.sqrt(MOST.area / width / height));
  const canvas = new OffscreenCanvas(Math.floor(width * scale), Math.floor(height * scale));
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  save(await canvas.convertToBlob(), `data-flow-${now.slice(0, 10)}.png`);
}
