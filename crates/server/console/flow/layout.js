// Lays out the data flow from left to right.
//
// Each node gets a card, except that the exports to one target share one. Cards stand in columns,
// and the columns are grouped into lanes: sources, models and so on. An edge that skips a column
// crosses it through a gap between the cards. All edges from one card use the same gaps, and the
// heights of those gaps, column by column, are that card's track.

import { compareHealth } from "../format.js";

export const CARD_WIDTH = 216;
/** The height of each line in a shared card's list of nodes. */
export const MEMBER_HEIGHT = 22;
const MEMBER_LIST_PADDING = 6;
const BASE_CARD_HEIGHT = 78;
const ISSUE_HEIGHT = 20;
const COLUMN_GAP = 148;
/** Edges into a card with a gate end in a straight run, which shows which edge has the gate. */
const GATE_RUN_LENGTH = 92;
const CARD_SPACING = 18;
const TRACK_SPACING = CARD_SPACING / 2;
const MARGIN = 28;
const LANE_HEADING_HEIGHT = 52;

const LANE_TITLES = {
  sources: "Sources",
  models: "Models",
  functions: "Checks and functions",
  destinations: "Destinations",
};

/**
 * An edge, with the cards at its ends.
 * @typedef {{ edge: Edge, from: Card, to: Card }} Link
 */

/**
 * @param {NodeSummary[]} nodes The nodes to show, in dependency order.
 * @param {Edge[]} edges An edge is left out unless both of its nodes are shown.
 * @returns {Layout}
 */
export function layOut(nodes, edges) {
  const cards = groupIntoCards(nodes);
  /** @type {Map<string, Card>} */
  const cardsByNode = new Map();
  for (const card of cards) {
    for (const member of card.members) cardsByNode.set(member.node, card);
  }

  /** @type {Link[]} */
  const links = [];
  for (const edge of edges) {
    const from = cardsByNode.get(edge.from);
    const to = cardsByNode.get(edge.to);
    if (from && to) links.push({ edge, from, to });
  }
  const inputs = Map.groupBy(links, (link) => link.to);

  const lanes = assignColumns(cards, inputs);
  const tracks = stackColumns(cards, inputs, links);
  const routes = [...inputs].flatMap(([card, incoming]) => routeInto(card, incoming, tracks));

  const lastLane = lanes.at(-1);
  const width = lastLane ? lastLane.x + lastLane.width : 0;
  const height = lowestPoint(cards, tracks) + MARGIN;
  return { cards, cardsByNode, routes, lanes, width, height };
}

/**
 * Returns the least healthy of a card's nodes, whose status the card shows.
 * @param {Card} card
 */
export function worstMember(card) {
  return card.members.toSorted(compareHealth)[0];
}

/** @param {NodeSummary[]} nodes */
function groupIntoCards(nodes) {
  // The slash keeps a target apart from a node of the same name.
  const groups = Map.groupBy(nodes, ({ node, target }) => (target ? `/${target}` : node));
  return [...groups.values()].map(createCard);
}

/**
 * Creates a card of the right height, which has no position yet.
 * @param {NodeSummary[]} members
 * @returns {Card}
 */
function createCard(members) {
  const card = { members, column: 0, x: 0, y: 0, height: BASE_CARD_HEIGHT };
  if (worstMember(card).issues.length > 0) {
    card.height += ISSUE_HEIGHT;
  }
  if (members.length > 1) {
    card.height += members.length * MEMBER_HEIGHT + MEMBER_LIST_PADDING;
  }
  return card;
}

/** @param {number} column */
function columnX(column) {
  return MARGIN + column * (CARD_WIDTH + COLUMN_GAP);
}

/**
 * Sets each card's `column` and `x`, and returns the lanes that have cards.
 *
 * A chain of cards within one lane takes a column for each step.
 * @param {Card[]} cards
 * @param {Map<Card, Link[]>} inputs
 */
function assignColumns(cards, inputs) {
  /** @type {Lane[]} */
  const lanes = [];
  let nextFreeColumn = 0;
  for (const [lane, title] of Object.entries(LANE_TITLES)) {
    const laneCards = cards.filter((card) => card.members[0].lane === lane);
    if (laneCards.length === 0) continue;

    const firstColumn = nextFreeColumn;
    const placed = new Set();
    for (const card of laneCards) {
      card.column = firstColumn;
      for (const { from } of inputs.get(card) ?? []) {
        if (placed.has(from)) card.column = Math.max(card.column, from.column + 1);
      }
      card.x = columnX(card.column);
      nextFreeColumn = Math.max(nextFreeColumn, card.column + 1);
      placed.add(card);
    }

    const left = columnX(firstColumn) - MARGIN;
    const right = columnX(nextFreeColumn) - COLUMN_GAP + MARGIN;
    lanes.push({ title, x: left, width: right - left });
  }
  return lanes;
}

/**
 * Sets each card's `y`, as level with its inputs as there is room for, and returns its track.
 * @param {Card[]} cards
 * @param {Map<Card, Link[]>} inputs
 * @param {Link[]} links
 */
function stackColumns(cards, inputs, links) {
  /** @type {Map<Card, number>} */
  const furthestColumns = new Map();
  for (const { from, to } of links) {
    furthestColumns.set(from, Math.max(furthestColumns.get(from) ?? 0, to.column));
  }

  /** @type {Map<Card, number[]>} */
  const tracks = new Map(cards.map((card) => [card, []]));
  /**
   * Returns the height at which a card's edges leave the columns that are stacked so far.
   * @param {Card} card
   */
  const exitY = (card) => tracks.get(card)?.at(-1) ?? card.y + card.height / 2;

  const columns = [...Map.groupBy(cards, (card) => card.column)].sort(([a], [b]) => a - b);
  for (const [column, columnCards] of columns) {
    /** @type {Slot[]} */
    const slots = [];
    for (const card of columnCards) {
      const earlierInputs = (inputs.get(card) ?? []).filter(({ from }) => from.column < column);
      const preferredY = mean(earlierInputs.map(({ from }) => exitY(from)));
      slots.push({ card, isTrack: false, preferredY });
    }
    for (const [card, furthestColumn] of furthestColumns) {
      const crossesColumn = card.column < column && column < furthestColumn;
      if (crossesColumn) slots.push({ card, isTrack: true, preferredY: exitY(card) });
    }
    placeSlots(slots, tracks);
  }
  return tracks;
}

/**
 * What needs room in a column: a card that stands in it, or the track of an earlier card.
 * @typedef {{ card: Card, isTrack: boolean, preferredY: number }} Slot
 */

/**
 * Fills one column from the top, moving a slot down if the one above it is in the way.
 * @param {Slot[]} slots
 * @param {Map<Card, number[]>} tracks
 */
function placeSlots(slots, tracks) {
  const topToBottom = slots.toSorted((a, b) => a.preferredY - b.preferredY);
  let firstFreeY = LANE_HEADING_HEIGHT;
  for (const { card, isTrack, preferredY } of topToBottom) {
    if (isTrack) {
      const y = Math.max(firstFreeY, preferredY);
      tracks.get(card)?.push(y);
      firstFreeY = y + TRACK_SPACING;
    } else {
      card.y = Math.max(firstFreeY, preferredY - card.height / 2);
      firstFreeY = card.y + card.height + CARD_SPACING;
    }
  }
}

/**
 * Returns the mean of the values, or 0 if there are none.
 * @param {number[]} values
 */
function mean(values) {
  return values.reduce((sum, value) => sum + value / values.length, 0);
}

/**
 * Routes the edges into a card. They are spread over its left side in the order in which they
 * arrive from top to bottom, so that they do not cross there.
 * @param {Card} card
 * @param {Link[]} incoming
 * @param {Map<Card, number[]>} tracks
 * @returns {Route[]}
 */
function routeInto(card, incoming, tracks) {
  const routes = incoming.map(({ edge, from }) => ({
    edge,
    points: pointsBeforeColumn(from, card.column, tracks.get(from) ?? []),
  }));
  /** @param {Route} route */
  const arrivalY = ({ points }) => points[points.length - 1][1];
  routes.sort((a, b) => arrivalY(a) - arrivalY(b));

  const hasGate = incoming.some(({ edge }) => edge.gate);
  for (const [index, { points }] of routes.entries()) {
    const y = card.y + (card.height * (index + 1)) / (routes.length + 1);
    if (hasGate) points.push([card.x - GATE_RUN_LENGTH, y]);
    points.push([card.x, y]);
  }
  return routes;
}

/**
 * Returns the points of an edge from a card, along its track, up to the gap before a column.
 * @param {Card} from
 * @param {number} column
 * @param {number[]} track
 */
function pointsBeforeColumn(from, column, track) {
  /** @type {Point[]} */
  const points = [[from.x + CARD_WIDTH, from.y + from.height / 2]];
  const crossedCount = Math.max(0, column - from.column - 1);
  for (const [index, y] of track.slice(0, crossedCount).entries()) {
    const x = columnX(from.column + index + 1);
    points.push([x, y], [x + CARD_WIDTH, y]);
  }
  return points;
}

/**
 * @param {Card[]} cards
 * @param {Map<Card, number[]>} tracks
 */
function lowestPoint(cards, tracks) {
  let lowest = 0;
  for (const card of cards) {
    lowest = Math.max(lowest, card.y + card.height, ...(tracks.get(card) ?? []));
  }
  return lowest;
}

/**
 * Returns the given nodes with everything upstream and downstream of them.
 *
 * A gate counts as an edge from its check.
 * @param {string[]} names
 * @param {Edge[]} edges
 */
export function lineage(names, edges) {
  const forwards = [];
  for (const { from, to, check } of edges) {
    forwards.push({ from, to });
    if (check) forwards.push({ from: check, to });
  }
  const backwards = forwards.map(({ from, to }) => ({ from: to, to: from }));
  return reachable(names, forwards).union(reachable(names, backwards));
}

/**
 * @param {string[]} starts
 * @param {{ from: string, to: string }[]} steps
 */
function reachable(starts, steps) {
  const stepsByStart = Map.groupBy(steps, (step) => step.from);
  const found = new Set(starts);
  // A loop over a set also visits what is added during the loop.
  for (const name of found) {
    for (const step of stepsByStart.get(name) ?? []) found.add(step.to);
  }
  return found;
}
