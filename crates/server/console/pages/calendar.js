// The part of a node's page that shows its partitions as a calendar.
//
// A partition's name is its start in the node's time zone, such as `2026-03` or `2026-03-29`. Names
// are only taken apart, and never parsed as times, so the browser's time zone plays no part.

import { emptyState, logLink, section } from "../components.js";
import { h } from "../dom.js";
import { humanize, pluralize, relativeTime } from "../format.js";

/**
 * The symbol for each state of a partition.
 * @type {Record<string, string>}
 */
const STATE_SYMBOLS = {
  current: "✓",
  provisional: "~",
  outdated: "↺",
  due: "▶",
  waiting: "…",
  blocked: "✕",
  running: "⟳",
  failed: "!",
};
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const WEEKDAYS = ["M", "T", "W", "T", "F", "S", "S"];

/** One page holds a year of daily partitions. */
const PAGE_SIZE = 366;

export class PartitionCalendar {
  /**
   * The loaded partitions, newest first.
   * @type {{ by: string, partitions: Partition[], next: string | null }}
   */
  #page = { by: "", partitions: [], next: null };
  /**
   * The cursor of each page that the user has turned to. The last is that of the current page.
   * @type {(string | null)[]}
   */
  #cursors = [];
  #selectedName = "";

  /**
   * @param {Context} context
   * @param {string} path The node's path in the API.
   */
  constructor(context, path) {
    this.context = context;
    this.path = path;
  }

  async load() {
    const query = { cursor: this.#cursors.at(-1), limit: PAGE_SIZE };
    this.#page = await this.context.get(`${this.path}/partitions`, query);
  }

  render() {
    const { partitions } = this.#page;
    if (partitions.length === 0) {
      const advice = "They appear once it, or what it reads, has rows.";
      return section("Partitions", emptyState("No partitions yet", advice));
    }

    const selected = partitions.find(({ name }) => name === this.#selectedName);
    const details = selected && [
      describe(selected),
      selected.job && [" ", logLink(this.context, selected.job)],
    ];
    return section(
      "Partitions",
      h("div", { class: "calendar" }, this.#grids()),
      h("p", { class: "row" }, legend(), this.#pageButtons()),
      h("p", { role: "status" }, details),
    );
  }

  #grids() {
    const oldestFirst = this.#page.partitions.toReversed();
    /** @param {string} pattern What the names in one group have in common, such as `YYYY`. */
    const groupBy = (pattern) => [
      ...Map.groupBy(oldestFirst, ({ name }) => name.slice(0, pattern.length)),
    ];
    switch (this.#page.by) {
      case "hour":
        return groupBy("YYYY-MM-DD").map(([day, hours]) => this.#dayStrip(day, hours));
      case "day":
        return groupBy("YYYY-MM").map(([month, days]) => this.#monthGrid(month, days));
      case "month":
        return groupBy("YYYY").map(([year, months]) => this.#yearStrip(year, months));
      default:
        return null;
    }
  }

  /**
   * @param {string} day
   * @param {Partition[]} hours
   */
  #dayStrip(day, hours) {
    const cells = hours.map((partition) => {
      const hour = partition.name.slice("YYYY-MM-DDT".length, "YYYY-MM-DDTHH".length);
      return this.#cell(partition, hour);
    });
    return strip(day, cells);
  }

  /**
   * @param {string} yearAndMonth
   * @param {Partition[]} days
   */
  #monthGrid(yearAndMonth, days) {
    const [year, month] = yearAndMonth.split("-").map(Number);
    // `Date` counts months from 0 and weekdays from Sunday. Day 0 is the end of the month before.
    const firstDay = new Date(Date.UTC(year, month - 1));
    const lastDay = new Date(Date.UTC(year, month, 0));
    const daysSinceMonday = (firstDay.getUTCDay() + 6) % 7;

    const leadingLabels = [...WEEKDAYS, ...Array(daysSinceMonday).fill("")];
    const cells = leadingLabels.map((label) => h("span", { class: "soft" }, label));
    for (let day = 1; day <= lastDay.getUTCDate(); day++) {
      const partition = days.find(({ name }) => Number(name.slice("YYYY-MM-".length)) === day);
      cells.push(this.#cell(partition, day));
    }

    const heading = h("h3", {}, `${MONTHS[month - 1]} ${year}`);
    return h("div", {}, heading, h("div", { class: "month" }, cells));
  }

  /**
   * @param {string} year
   * @param {Partition[]} months
   */
  #yearStrip(year, months) {
    const cells = MONTHS.map((label, index) => {
      const partition = months.find(({ name }) => Number(name.slice("YYYY-".length)) === index + 1);
      return this.#cell(partition, label);
    });
    return strip(year, cells);
  }

  /**
   * @param {Partition | undefined} partition
   * @param {string | number} label
   */
  #cell(partition, label) {
    if (!partition) return h("span", { class: "cell" }, label);

    const description = describe(partition);
    const attributes = {
      class: `cell ${partition.state}`,
      title: description,
      "aria-label": description,
      "aria-pressed": String(partition.name === this.#selectedName),
      onclick: () => {
        this.#selectedName = partition.name;
        this.context.redraw();
      },
    };
    return h("button", attributes, label, h("i", {}, STATE_SYMBOLS[partition.state]));
  }

  #pageButtons() {
    const showEarlier = () => {
      this.#cursors.push(this.#page.next);
      this.context.refresh();
    };
    const showLater = () => {
      this.#cursors.pop();
      this.context.refresh();
    };
    return [
      this.#page.next && h("button", { onclick: showEarlier }, "Earlier"),
      this.#cursors.length > 0 && h("button", { onclick: showLater }, "Later"),
    ];
  }
}

/** @param {Partition} partition */
function describe({ name, state, rows, built_at: builtAt, reason }) {
  const phrases = [`${name}: ${state}`, pluralize(rows, "row")];
  if (builtAt) phrases.push(`built ${relativeTime(builtAt)}`);
  if (reason) phrases.push(reason);
  return phrases.join(", ");
}

/**
 * Shows cells in one row, under a title.
 * @param {string} title
 * @param {Child} cells
 */
function strip(title, cells) {
  return h("div", { class: "strip" }, h("h3", {}, title), cells);
}

function legend() {
  return Object.entries(STATE_SYMBOLS).map(([state, symbol]) => {
    const sample = h("span", { class: `cell sign ${state}` }, symbol);
    return h("span", { class: "badge soft" }, sample, humanize(state));
  });
}
