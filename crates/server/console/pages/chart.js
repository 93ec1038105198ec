// A pass rate over time. It holds until the next job, so the line is stepped.

import { s } from "../dom.js";
import { local, percent } from "../words.js";

/** @typedef {{ at: number, rate: number }[]} Series */

/** @param {Series} series @param {number} width @param {number} height */
function scaled(series, width, height) {
  const [first, last] = [series[0].at, series[series.length - 1].at];
  const shortfall = 1 - Math.min(...series.map((own) => own.rate));
  const floor = 1 - ([0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5].find((span) => shortfall < span) ?? 1);
  // The last step needs some width too.
  const points = series.map(({ at, rate }) => [
    last > first ? ((at - first) / (last - first)) * width * 0.95 : 0,
    ((1 - rate) / (1 - floor)) * height,
  ]);
  return {
    first,
    last,
    floor,
    points,
    d: `M0 ${points[0][1]}${points.map(([x, y]) => `H${x}V${y}`).join("")}H${width}`,
  };
}

/** @param {Series} series */
export const sparkline = (series) =>
  series.length > 0 &&
  s(
    "svg",
    { class: "chart spark", viewBox: "0 -2 80 22", "aria-hidden": "true" },
    s("path", { class: "line", d: scaled(series, 80, 18).d }),
  );

/** @param {Series} series @param {string} name */
export function chart(series, name) {
  const [width, height] = [1000, 140];
  const { first, last, floor, points, d } = scaled(series, width, height);
  const grid = [0, 0.5, 1].map((share) => [
    s("path", { class: "grid", d: `M0 ${share * height}H${width}` }),
    s("text", { x: -8, y: share * height + 4, class: "end" }, percent(1 - share * (1 - floor))),
  ]);
  const marks = points.map(([cx, cy], place) =>
    s(
      "circle",
      { cx, cy, r: points.length > 60 ? 1.5 : 3.5 },
      s("title", {}, `${local(series[place].at)}: ${percent(series[place].rate)}`),
    ),
  );
  return s(
    "svg",
    {
      class: "chart",
      viewBox: `-56 -10 ${width + 64} ${height + 38}`,
      role: "img",
      "aria-label": `Pass rate of ${name}, from ${percent(series[0].rate)} to ${percent(series[series.length - 1].rate)}`,
    },
    grid,
    s("path", { class: "area", d: `${d}V${height}H0Z` }),
    s("path", { class: "line", d }),
    marks,
    s("text", { y: height + 22 }, local(first)),
    last > first && s("text", { x: width * 0.95, y: height + 22, class: "end" }, local(last)),
  );
}
