// Charts of a pass rate over time. A rate holds until the check's next job, so the line is stepped.

import { svg } from "../dom.js";
import { formatPercent, localTime } from "../format.js";

/**
 * Pass rates from 0 to 1, oldest first. `at` is in milliseconds since the epoch.
 * @typedef {{ at: number, rate: number }[]} Series
 */

const WIDTH = 1000;
const HEIGHT = 140;

/** The share of the width that the samples span. The rest shows the last step. */
const SAMPLED_SHARE = 0.95;

/** How far below 100% the vertical axis may end. The first that fits every rate is used. */
const AXIS_SPANS = [0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5];

/** The positions of the grid's lines, as shares of the height. */
const GRID_LINES = [0, 0.5, 1];

/** A chart with more samples than this marks them with smaller dots. */
const MAX_LARGE_DOTS = 60;

/**
 * Draws a full chart, with axes and a tooltip for each sample.
 * @param {Series} series It must not be empty.
 * @param {string} name What the rate is of, for screen readers.
 */
export function passRateChart(series, name) {
  const { axisMinimum, points, path } = plot(series, WIDTH, HEIGHT);
  const first = series[0];
  const last = series[series.length - 1];

  const grid = GRID_LINES.map((share) => {
    const y = share * HEIGHT;
    const label = formatPercent(1 - share * (1 - axisMinimum));
    return [
      svg("path", { class: "grid", d: `M0 ${y}H${WIDTH}` }),
      svg("text", { x: -8, y: y + 4, class: "end" }, label),
    ];
  });

  const radius = points.length > MAX_LARGE_DOTS ? 1.5 : 3.5;
  const dots = points.map(([cx, cy], index) => {
    const { at, rate } = series[index];
    const tooltip = svg("title", {}, `${localTime(at)}: ${formatPercent(rate)}`);
    return svg("circle", { cx, cy, r: radius }, tooltip);
  });

  const labelY = HEIGHT + 22;
  const trend = `from ${formatPercent(first.rate)} to ${formatPercent(last.rate)}`;
  return svg(
    "svg",
    {
      class: "chart",
      viewBox: `-56 -10 ${WIDTH + 64} ${HEIGHT + 38}`,
      role: "img",
      "aria-label": `Pass rate of ${name}, ${trend}`,
    },
    grid,
    svg("path", { class: "area", d: `${path}V${HEIGHT}H0Z` }),
    svg("path", { class: "line", d: path }),
    dots,
    svg("text", { y: labelY }, localTime(first.at)),
    last.at > first.at &&
      svg("text", { x: WIDTH * SAMPLED_SHARE, y: labelY, class: "end" }, localTime(last.at)),
  );
}

/**
 * Draws only the line, small enough for a table's cell.
 * @param {Series} series
 */
export function sparkline(series) {
  if (series.length === 0) return null;
  const line = svg("path", { class: "line", d: plot(series, 80, 18).path });
  return svg("svg", { class: "chart spark", viewBox: "0 -2 80 22", "aria-hidden": "true" }, line);
}

/**
 * Scales a series to a rectangle whose top edge is 100%.
 * @param {Series} series It must not be empty.
 * @param {number} width
 * @param {number} height
 */
function plot(series, width, height) {
  const start = series[0].at;
  const duration = series[series.length - 1].at - start;
  const largestShortfall = 1 - Math.min(...series.map(({ rate }) => rate));
  const axisSpan = AXIS_SPANS.find((span) => largestShortfall < span) ?? 1;
  const axisMinimum = 1 - axisSpan;

  const points = series.map(({ at, rate }) => {
    const x = duration > 0 ? ((at - start) / duration) * width * SAMPLED_SHARE : 0;
    const y = ((1 - rate) / (1 - axisMinimum)) * height;
    return [x, y];
  });
  const steps = points.map(([x, y]) => `H${x}V${y}`).join("");
  return { axisMinimum, points, path: `M0 ${points[0][1]}${steps}H${width}` };
}
