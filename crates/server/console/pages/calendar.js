// A node's partitions, as a calendar.

import { h } from "../dom.js";
import { empty, section } from "../parts.js";
import { ago, capital, counted } from "../words.js";

/** @type {Record<string, string>} */
const SIGNS = {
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

/** @param {Context} context @param {string} path */
export function calendarPart(context, path) {
  /** @type {{ by: string, partitions: Partition[], next: string | null }} */
  let page;
  /** @type {(string | null)[]} */
  const cursors = [];
  let chosen = "";

  /** @param {Partition} own */
  const describe = (own) =>
    [`${own.name}: ${own.state}`, counted(own.rows, "row"), own.built_at && `built ${ago(own.built_at)}`, own.reason]
      .filter(Boolean)
      .join(", ");

  /** @param {Partition | undefined} own @param {string | number} label */
  function cell(own, label) {
    if (!own) return h("span", { class: "cell" }, label);
    const choose = () => ((chosen = own.name), context.redraw());
    return h(
      "button",
      {
        class: `cell ${own.state}`,
        title: describe(own),
        "aria-label": describe(own),
        "aria-pressed": String(own.name === chosen),
        onclick: choose,
      },
      label,
      h("i", {}, SIGNS[own.state]),
    );
  }

  /** Names are local dates already, so they are only taken apart. @param {string} month @param {Partition[]} days */
  function monthOf(month, days) {
    const [year, number] = month.split("-").map(Number);
    const [blanks, length] = [
      (new Date(Date.UTC(year, number - 1)).getUTCDay() + 6) % 7,
      new Date(Date.UTC(year, number, 0)).getUTCDate(),
    ];
    const cells = Array.from({ length }, (_, day) =>
      cell(
        days.find((own) => Number(own.name.slice(8)) === day + 1),
        day + 1,
      ),
    );
    const before = [..."MTWTFSS", ...Array(blanks).fill("")].map((letter) => h("span", { class: "soft" }, letter));
    return h("div", {}, h("h3", {}, `${MONTHS[number - 1]} ${year}`), h("div", { class: "month" }, before, cells));
  }

  /** @param {string} title @param {Child} cells */
  const strip = (title, cells) => h("div", { class: "strip" }, h("h3", {}, title), cells);

  function render() {
    const oldestFirst = page.partitions.toReversed();
    const groups = (/** @type {number} */ length) => [...Map.groupBy(oldestFirst, (own) => own.name.slice(0, length))];
    const calendar = {
      day: () => groups(7).map(([month, days]) => monthOf(month, days)),
      hour: () =>
        groups(10).map(([day, hours]) =>
          strip(
            day,
            hours.map((own) => cell(own, own.name.slice(11, 13))),
          ),
        ),
      month: () =>
        groups(4).map(([year, months]) =>
          strip(
            year,
            MONTHS.map((label, place) =>
              cell(
                months.find((own) => Number(own.name.slice(5)) === place + 1),
                label,
              ),
            ),
          ),
        ),
    }[page.by];
    const own = page.partitions.find(({ name }) => name === chosen);
    const key = Object.entries(SIGNS).map(([state, sign]) =>
      h("span", { class: "badge soft" }, h("span", { class: `cell sign ${state}` }, sign), capital(state)),
    );
    const turning = [
      page.next && h("button", { onclick: () => (cursors.push(page.next), context.refresh()) }, "Earlier"),
      cursors.length > 0 && h("button", { onclick: () => (cursors.pop(), context.refresh()) }, "Later"),
    ];
    if (!oldestFirst.length)
      return section("Partitions", empty("No partitions yet", "They appear once it, or what it reads, has rows."));
    return section(
      "Partitions",
      h("div", { class: "calendar" }, calendar?.()),
      h("p", { class: "row" }, key, turning),
      h(
        "p",
        { role: "status" },
        own && describe(own),
        own?.job && [" ", h("a", { href: context.link(`jobs/${own.job}`) }, `Log of job ${own.job}`)],
      ),
    );
  }

  return {
    load: async () => void (page = await context.get(`${path}/partitions`, { cursor: cursors.at(-1), limit: 366 })),
    render,
  };
}
