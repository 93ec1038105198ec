// A check: its pass rates, its historic scan, and its failing rows.

import { h } from "../dom.js";
import { badge, empty, facts, section, table, when } from "../parts.js";
import { counted, number, percent } from "../words.js";
import { chart, sparkline } from "./chart.js";

const PAGE = 25;

/** @param {Context} context @param {string} path */
export function checkPart(context, path) {
  /** @type {Sample[]} */
  let samples = [];
  /** @type {{ results: Finding[], next: string | null }} */
  let page = { results: [], next: null };
  /** @type {(string | null)[]} */
  let cursors = [];
  /** @type {{ search: string, rule: string }} */
  let filter = { search: "", rule: "" };
  /** What is charted, unless that is all rules. @type {{ by: "by_rule" | "by_dimension", name: string } | null} */
  let charted = null;
  /** What the samples, and the page, were loaded for. */
  let [sampled, listed] = ["", ""];

  /** @returns {Promise<void>} */
  async function load() {
    const job = context.cards.get(context.subject)?.last_job;
    const state = `${job?.id} ${job?.status}`;
    if (sampled !== state)
      [{ samples }, sampled] = [/** @type {{ samples: Sample[] }} */ (await context.get(`${path}/rates`)), state];
    const [asked, wanted] = [filter, JSON.stringify([state, filter, cursors])];
    if (listed === wanted) return;
    // A search of many rows comes in short pages.
    const found = { results: /** @type {Finding[]} */ ([]), next: cursors.at(-1) ?? null };
    do {
      const more = /** @type {typeof page} */ (
        await context.get(`${path}/violations`, { ...asked, cursor: found.next, limit: PAGE - found.results.length })
      );
      [found.results, found.next] = [[...found.results, ...more.results], more.next];
    } while (found.next && found.results.length < PAGE && asked === filter);
    if (asked !== filter) return;
    if (!found.results.length && cursors.length) {
      // The rows of this page are mended, and those before it may not be.
      cursors.pop();
      return load();
    }
    page = found;
    listed = wanted;
  }

  /** @param {typeof charted} of */
  const series = (of) =>
    samples
      .filter((own) => own.rows > 0)
      .map((own) => ({
        at: Date.parse(own.at),
        rate: Math.max(
          0,
          1 - (of ? (Object.hasOwn(own[of.by], of.name) ? own[of.by][of.name] : 0) : own.failing) / own.rows,
        ),
      }));

  /** @param {string} title @param {"by_rule" | "by_dimension"} by @param {PassRate[]} all */
  function rates(title, by, all) {
    const row = (/** @type {PassRate} */ { name, severity, failing, pass_rate: rate, whole_dataset: whole }) => {
      const severities = by === "by_rule" ? [severity] : [];
      if (whole && rate === null) return [name, ...severities, "", "Whole dataset", badge(whole)];
      const isCharted = charted?.by === by && charted.name === name;
      const onclick = () => ((charted = isCharted ? null : { by, name }), context.redraw());
      return [
        h("button", { class: "plain", "aria-pressed": String(isCharted), title: "Chart it", onclick }, name),
        ...severities,
        sparkline(series({ by, name })),
        [number(failing), whole && whole !== "passes" && ", and the whole dataset"],
        rate !== null && percent(rate),
      ];
    };
    return section(
      `By ${title.toLowerCase()}`,
      all.length
        ? table([title, ...(by === "by_rule" ? ["Severity"] : []), "Over time", "#Failing", "#Pass rate"], all.map(row))
        : empty(
            `No ${title.toLowerCase()}s`,
            "Give a line a dimension, or a shape a dq:dimension, to group its findings.",
          ),
    );
  }

  /** @param {Check} check */
  function history({ scan, sync, notes }) {
    const parts = scan?.partitions ?? [];
    const [done, all] = parts.reduce(([done, all], own) => [done + own.processed_count, all + own.rows], [0, 0]);
    const scanned =
      parts.length > 0 &&
      h(
        "span",
        { class: "row" },
        h("progress", { value: all ? done / all : 1, "aria-label": "Historic scan" }),
        `${number(done)} of ${counted(all, "row")}, ${parts.filter((own) => own.completed).length} of ${counted(parts.length, "partition")}`,
      );
    const about =
      scan &&
      facts({
        Scan: h("span", { class: "row" }, badge(scan.status), `version ${scan.version}`),
        Progress: scanned,
        "Since then": sync && `${counted(sync.processed_count, "row")} validated as they changed`,
      });
    return section(
      "Historic progress",
      about || empty("No scan yet", "One starts once all that it reads has loaded."),
      notes.map((note) => h("p", { class: "soft" }, note)),
    );
  }

  /** @param {Check} check */
  function failing(check) {
    const narrow = (/** @type {string} */ name) => (/** @type {{ target: HTMLInputElement }} */ event) => (
      ([filter, cursors] = [{ ...filter, [name]: event.target.value }, []]),
      context.refresh()
    );
    const rules = check.rules
      .filter((own) => own.failing || own.name === filter.rule)
      .map(({ name }) => h("option", { value: name, "data-key": name, selected: name === filter.rule }, name));
    const rows = page.results.map((own) => [
      own.key,
      own.rule,
      h("span", { class: "clip", title: own.value_text }, own.value_text),
      own.message,
      badge(own.accepted ? "accepted" : own.severity),
      when(own.first_seen),
    ]);
    const none =
      filter.search || filter.rule
        ? empty("No finding matches", "Try fewer words, or all rules.")
        : empty(
            check.outdated || check.unchecked ? "No findings" : "Every row passes",
            "Rows that fail appear here, with the rule and the value.",
          );
    return section(
      "Failing rows",
      h(
        "div",
        { class: "row" },
        h("input", {
          type: "search",
          placeholder: "Search keys, values and messages",
          "aria-label": "Search failing rows",
          size: 34,
          oninput: narrow("search"),
        }),
        h("select", { "aria-label": "Rule", onchange: narrow("rule") }, h("option", { value: "" }, "All rules"), rules),
        h("span", { class: "grow" }),
        h(
          "button",
          { onclick: () => context.download(`${path}/violations.csv`, filter, `${context.subject}-violations.csv`) },
          "Download CSV",
        ),
      ),
      rows.length ? table(["Key", "Rule", "Value", "Message", "Severity", "First seen"], rows) : none,
      h(
        "p",
        { class: "row" },
        cursors.length > 0 && h("button", { onclick: () => (cursors.pop(), context.refresh()) }, "Previous"),
        page.next && h("button", { onclick: () => (cursors.push(page.next), context.refresh()) }, "Next"),
      ),
    );
  }

  /** What the headline leaves out. @param {Check} check */
  function reservations({ overall, accepted, unchecked, rules }) {
    const hasWarnings = rules.some((rule) => rule.severity !== "Violation" && rule.failing > 0);
    const all = [
      overall?.whole_dataset === "fails" && "The dataset fails as a whole.",
      accepted > 0 && `${counted(accepted, "violation")} ${accepted === 1 ? "is" : "are"} accepted, not mended.`,
      hasWarnings && "Rules of a lesser severity stop no row, and do not count here.",
      unchecked > 0 && `${counted(unchecked, "row")} ${unchecked === 1 ? "is" : "are"} not checked.`,
    ];
    return all.map((text) => text && h("p", {}, text));
  }

  /** @param {Check} check */
  function render(check) {
    if (!check.overall) return history(check);
    const points = series(charted);
    const rate = charted ? points.at(-1)?.rate : check.overall.pass_rate;
    const counts = charted ? `of rows pass ${charted.name}` : "of rows have no open violation";
    const headline =
      typeof rate === "number"
        ? h("p", { class: "figure" }, h("strong", {}, percent(rate)), counts)
        : empty("No rows to check", "The chart starts when its dataset has some.");
    return [
      section(
        "Pass rate over time",
        check.outdated && h("p", { class: "row" }, badge("outdated"), `These figures are old: ${check.outdated}`),
        headline,
        !charted && reservations(check),
        points.length > 0 && chart(points, charted?.name ?? "the check"),
      ),
      failing(check),
      h(
        "div",
        { class: "pair" },
        rates("Rule", "by_rule", check.rules),
        h("div", {}, rates("Dimension", "by_dimension", check.dimensions), history(check)),
      ),
    ];
  }

  return { load, render };
}
