// Places cards in lanes, and routes each edge through the gaps between them.

import { byHealth } from "../words.js";

export const WIDTH = 216;
export const MEMBER = 22;
const HEIGHT = 78;
const ISSUE = 20;
const GAP = 148;
/** Edges run straight for so long into a card with a gate, so that it is plain which one has it. */
const GATE = 92;
const SPACING = 18;
const MARGIN = 28;
const HEADING = 52;
const LANES = Object.entries({
  sources: "Sources",
  models: "Models",
  functions: "Checks and functions",
  destinations: "Destinations",
});

/** The member that speaks for a card. @param {Box} box */
export const worst = (box) => box.members.toSorted(byHealth)[0];

/** @param {Card[]} cards In dependency order. @param {Edge[]} edges @returns {Layout} */
export function layOut(cards, edges) {
  const boxes = [...Map.groupBy(cards, (card) => (card.target ? `/${card.target}` : card.node)).values()].map(
    (members) => ({ members, column: 0, x: 0, y: 0, height: 0 }),
  );
  const boxOf = new Map(boxes.flatMap((box) => box.members.map((card) => [card.node, box])));
  const links = edges.flatMap((edge) => {
    const [from, to] = [boxOf.get(edge.from), boxOf.get(edge.to)];
    return from && to ? [{ edge, from, to }] : [];
  });
  const inputs = Map.groupBy(links, (link) => link.to);
  const lanes = assignColumns(boxes, inputs);
  const tracks = stack(boxes, inputs, links);
  const routes = [...inputs].flatMap(([to, own]) => {
    const ways = own.map(({ edge, from }) => ({ edge, points: pointsTo(from, to.column, tracks.get(from) ?? []) }));
    ways.sort((a, b) => a.points[a.points.length - 1][1] - b.points[b.points.length - 1][1]);
    ways.forEach(({ points }, place) => {
      const y = to.y + (to.height * (place + 1)) / (ways.length + 1);
      if (own.some(({ edge }) => edge.gate)) points.push([to.x - GATE, y]);
      points.push([to.x, y]);
    });
    return ways;
  });
  const bottoms = [...boxes.map((box) => box.y + box.height), ...[...tracks.values()].flat()];
  const last = lanes[lanes.length - 1];
  return {
    boxes,
    boxOf,
    routes,
    lanes,
    width: last ? last.x + last.width : 0,
    height: bottoms.reduce((a, b) => Math.max(a, b), 0) + MARGIN,
  };
}

/** @param {number} column */
const left = (column) => MARGIN + column * (WIDTH + GAP);

/** A chain within a lane gets a column for each step. @param {Box[]} boxes @param {Map<Box, { from: Box }[]>} inputs */
function assignColumns(boxes, inputs) {
  let first = 0;
  return LANES.flatMap(([lane, title]) => {
    const [own, start, placed] = [boxes.filter((box) => box.members[0].lane === lane), first, new Set()];
    for (const box of own) {
      box.column = (inputs.get(box) ?? []).reduce(
        (column, { from }) => (placed.has(from) ? Math.max(column, from.column + 1) : column),
        start,
      );
      box.x = left(box.column);
      box.height =
        HEIGHT +
        (worst(box).issues.length ? ISSUE : 0) +
        (box.members.length > 1 ? box.members.length * MEMBER + 6 : 0);
      first = Math.max(first, box.column + 1);
      placed.add(box);
    }
    return own.length ? [{ title, x: left(start) - MARGIN, width: left(first) - left(start) - GAP + 2 * MARGIN }] : [];
  });
}

/**
 * Puts each card as near to its inputs as there is room. Returns the height at which each card's edges cross each later column.
 * @param {Box[]} boxes @param {Map<Box, { from: Box }[]>} inputs @param {{ from: Box, to: Box }[]} links
 */
function stack(boxes, inputs, links) {
  /** @type {Map<Box, number>} */
  const reach = new Map();
  for (const { from, to } of links) reach.set(from, Math.max(reach.get(from) ?? 0, to.column));
  const tracks = new Map(boxes.map((box) => [box, /** @type {number[]} */ ([])]));
  const level = (/** @type {Box} */ box) => tracks.get(box)?.at(-1) ?? box.y + box.height / 2;
  for (const [column, own] of [...Map.groupBy(boxes, (box) => box.column)].sort(([a], [b]) => a - b)) {
    const crossing = [...reach]
      .filter(([box, last]) => box.column < column && column < last)
      .map(([box]) => ({ box, height: 0, wish: level(box) }));
    const standing = own.map((box) => {
      const levels = (inputs.get(box) ?? []).filter(({ from }) => from.column < column).map(({ from }) => level(from));
      return { box, height: box.height, wish: levels.reduce((sum, y) => sum + y / levels.length, 0) };
    });
    let floor = HEADING;
    for (const { box, height, wish } of [...standing, ...crossing].sort((a, b) => a.wish - b.wish)) {
      const y = Math.max(floor, wish - height / 2);
      if (height) box.y = y;
      else tracks.get(box)?.push(y);
      floor = y + height + (height ? SPACING : SPACING / 2);
    }
  }
  return tracks;
}

/** Up to the gap before a column. @param {Box} from @param {number} column @param {number[]} track @returns {Point[]} */
function pointsTo(from, column, track) {
  const crossings = track.slice(0, Math.max(0, column - from.column - 1)).flatMap((y, step) => {
    const x = left(from.column + step + 1);
    return /** @type {Point[]} */ ([
      [x, y],
      [x + WIDTH, y],
    ]);
  });
  return [[from.x + WIDTH, from.y + from.height / 2], ...crossings];
}

/** A node, all that leads to it and all that follows from it. A gate is an edge from its check. @param {string[]} names @param {Edge[]} edges */
export function lineage(names, edges) {
  const pairs = edges.flatMap(({ from, to, check }) => (check ? [from, check] : [from]).map((own) => [own, to]));
  const follow = (/** @type {number} */ end) => {
    const [found, next] = [new Set(names), Map.groupBy(pairs, (pair) => pair[end])];
    for (const name of found) for (const pair of next.get(name) ?? []) found.add(pair[1 - end]);
    return found;
  };
  return follow(0).union(follow(1));
}
