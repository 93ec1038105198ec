// The part of a check's page that shows its pass rates, its failing rows and its historic scan.

import {
  definitionList,
  emptyState,
  section,
  statusBadge,
  table,
  timestamp,
} from "../components.js";
import { h } from "../dom.js";
import { formatNumber, formatPercent, pluralize } from "../format.js";
import { passRateChart, sparkline } from "./chart.js";

const PAGE_SIZE = 25;

/** @typedef {"by_rule" | "by_dimension"} Grouping */
/**
 * One rule or one dimension.
 * @typedef {{ grouping: Grouping, name: string }} Group
 */
/** @typedef {{ search: string, rule: string }} Filter */
/** @typedef {{ results: Finding[], next: string | null }} FindingPage */

export class CheckReport {
  /** @type {RateSample[]} */
  #samples = [];
  /** The id and status of the check's last job when the samples were loaded. */
  #sampledRevision = "";
  /**
   * What the chart shows, or `null` for the check as a whole.
   * @type {Group | null}
   */
  #charted = null;
  #failingRows;

  /**
   * @param {Context} context
   * @param {string} path The check's path in the API.
   */
  constructor(context, path) {
    this.context = context;
    this.path = path;
    this.#failingRows = new FailingRows(context, path);
  }

  /** Loads what is out of date. The results are fetched again when the last job changes. */
  async load() {
    const job = this.context.nodesByName.get(this.context.subject)?.last_job;
    const revision = `${job?.id} ${job?.status}`;
    if (this.#sampledRevision !== revision) {
      /** @type {{ samples: RateSample[] }} */
      const rates = await this.context.get(`${this.path}/rates`);
      this.#samples = rates.samples;
      this.#sampledRevision = revision;
    }
    await this.#failingRows.load(revision);
  }

  /** @param {Check} check */
  render(check) {
    if (!check.overall) return scanSection(check);

    const byRule = this.#breakdown("Rule", "by_rule", check.rules);
    const byDimension = this.#breakdown("Dimension", "by_dimension", check.dimensions);
    return [
      this.#chartSection(check),
      this.#failingRows.render(check),
      h("div", { class: "pair" }, byRule, h("div", {}, byDimension, scanSection(check))),
    ];
  }

  /** @param {Check} check */
  #chartSection(check) {
    const charted = this.#charted;
    const series = passRateSeries(this.#samples, charted);
    const rate = charted ? series.at(-1)?.rate : check.overall?.pass_rate;
    const caption = charted ? `of rows pass ${charted.name}` : "of rows have no open violation";
    const headline =
      typeof rate === "number"
        ? h("p", { class: "figure" }, h("strong", {}, formatPercent(rate)), caption)
        : emptyState("No rows to check", "The chart starts when its dataset has some.");
    const outdatedWarning =
      check.outdated &&
      h("p", { class: "row" }, statusBadge("outdated"), `These figures are old: ${check.outdated}`);

    return section(
      "Pass rate over time",
      outdatedWarning,
      headline,
      !charted && caveats(check),
      series.length > 0 && passRateChart(series, charted?.name ?? "the check"),
    );
  }

  /**
   * Tabulates the pass rates by rule or by dimension.
   * @param {string} heading The heading of the first column.
   * @param {Grouping} grouping
   * @param {PassRate[]} rates
   */
  #breakdown(heading, grouping, rates) {
    const noun = heading.toLowerCase();
    if (rates.length === 0) {
      const advice = "Give a line a dimension, or a shape a dq:dimension, to group its findings.";
      return section(`By ${noun}`, emptyState(`No ${noun}s`, advice));
    }

    const severityHeadings = grouping === "by_rule" ? ["Severity"] : [];
    const headings = [heading, ...severityHeadings, "Over time", "#Failing", "#Pass rate"];
    const rows = rates.map((rate) => this.#breakdownRow(grouping, rate));
    return section(`By ${noun}`, table(headings, rows));
  }

  /**
   * @param {Grouping} grouping
   * @param {PassRate} passRate
   */
  #breakdownRow(grouping, passRate) {
    const { name, severity, failing, pass_rate: rate, whole_dataset: datasetVerdict } = passRate;
    const severityCells = grouping === "by_rule" ? [severity] : [];
    if (datasetVerdict && rate === null) {
      return [name, ...severityCells, "", "Whole dataset", statusBadge(datasetVerdict)];
    }

    const group = { grouping, name };
    const datasetFails = datasetVerdict && datasetVerdict !== "passes";
    return [
      this.#chartButton(group),
      ...severityCells,
      sparkline(passRateSeries(this.#samples, group)),
      [formatNumber(failing), datasetFails && ", and the whole dataset"],
      rate !== null && formatPercent(rate),
    ];
  }

  /**
   * Creates a button that switches the chart between a group and the whole check.
   * @param {Group} group
   */
  #chartButton(group) {
    const charted = this.#charted;
    const isCharted = charted?.grouping === group.grouping && charted.name === group.name;
    const onclick = () => {
      this.#charted = isCharted ? null : group;
      this.context.redraw();
    };
    return h(
      "button",
      { class: "plain", "aria-pressed": String(isCharted), title: "Chart it", onclick },
      group.name,
    );
  }
}

/** The table of a check's findings, with its search, paging and download. */
class FailingRows {
  /** @type {FindingPage} */
  #page = { results: [], next: null };
  /**
   * The cursor of each page that the user has turned to. The last is that of the current page.
   * @type {(string | null)[]}
   */
  #cursors = [];
  /**
   * An edit replaces this object, so a load in progress can tell that it has become stale.
   * @type {Filter}
   */
  #filter = { search: "", rule: "" };
  /** The revision, filter and cursors for which `#page` was loaded. */
  #loadedKey = "";

  /**
   * @param {Context} context
   * @param {string} path The check's path in the API.
   */
  constructor(context, path) {
    this.context = context;
    this.path = path;
  }

  /**
   * @param {string} revision A value that changes whenever the findings may have changed.
   * @returns {Promise<void>}
   */
  async load(revision) {
    const filter = this.#filter;
    const key = JSON.stringify([revision, filter, this.#cursors]);
    if (this.#loadedKey === key) return;

    const page = await this.#fetchPage(filter);
    if (filter !== this.#filter) return;

    if (page.results.length === 0 && this.#cursors.length > 0) {
      // The rows of this page have been corrected, but those on the page before may still fail.
      this.#cursors.pop();
      return this.load(revision);
    }
    this.#page = page;
    this.#loadedKey = key;
  }

  /**
   * Fetches a full page. A search through many rows answers in short pages, so it may take several
   * requests. It stops early if the user changes the filter.
   * @param {Filter} filter
   */
  async #fetchPage(filter) {
    /** @type {FindingPage} */
    const page = { results: [], next: this.#cursors.at(-1) ?? null };
    do {
      const query = { ...filter, cursor: page.next, limit: PAGE_SIZE - page.results.length };
      /** @type {FindingPage} */
      const response = await this.context.get(`${this.path}/violations`, query);
      page.results.push(...response.results);
      page.next = response.next;
    } while (page.next && page.results.length < PAGE_SIZE && filter === this.#filter);
    return page;
  }

  /** @param {Check} check */
  render(check) {
    const headings = ["Key", "Rule", "Value", "Message", "Severity", "First seen"];
    const rows = this.#page.results.map(findingRow);
    return section(
      "Failing rows",
      this.#toolbar(check.rules),
      rows.length > 0 ? table(headings, rows) : this.#noFindings(check),
      this.#pageButtons(),
    );
  }

  /** @param {PassRate[]} rules */
  #toolbar(rules) {
    const searchBox = h("input", {
      type: "search",
      placeholder: "Search keys, values and messages",
      "aria-label": "Search failing rows",
      size: 34,
      oninput: (event) => this.#changeFilter({ search: event.target.value }),
    });

    const selected = this.#filter.rule;
    const options = rules
      .filter((rule) => rule.failing > 0 || rule.name === selected)
      .map(({ name }) =>
        h("option", { value: name, "data-key": name, selected: name === selected }, name),
      );
    const rulePicker = h(
      "select",
      {
        "aria-label": "Rule",
        onchange: (event) => this.#changeFilter({ rule: event.target.value }),
      },
      h("option", { value: "" }, "All rules"),
      options,
    );

    const spacer = h("span", { class: "grow" });
    const downloadButton = h("button", { onclick: () => this.#download() }, "Download CSV");
    return h("div", { class: "row" }, searchBox, rulePicker, spacer, downloadButton);
  }

  /** @param {Partial<Filter>} change */
  #changeFilter(change) {
    this.#filter = { ...this.#filter, ...change };
    this.#cursors = [];
    this.context.refresh();
  }

  #download() {
    const fileName = `${this.context.subject}-violations.csv`;
    this.context.download(`${this.path}/violations.csv`, this.#filter, fileName);
  }

  /** @param {Check} check */
  #noFindings(check) {
    if (this.#filter.search || this.#filter.rule) {
      return emptyState("No finding matches", "Try fewer words, or all rules.");
    }
    const mayHaveUnseenFailures = check.outdated || check.unchecked > 0;
    const headline = mayHaveUnseenFailures ? "No findings" : "Every row passes";
    return emptyState(headline, "Rows that fail appear here, with the rule and the value.");
  }

  #pageButtons() {
    const showPrevious = () => {
      this.#cursors.pop();
      this.context.refresh();
    };
    const showNext = () => {
      this.#cursors.push(this.#page.next);
      this.context.refresh();
    };
    return h(
      "p",
      { class: "row" },
      this.#cursors.length > 0 && h("button", { onclick: showPrevious }, "Previous"),
      this.#page.next && h("button", { onclick: showNext }, "Next"),
    );
  }
}

/** @param {Finding} finding */
function findingRow(finding) {
  return [
    finding.key,
    finding.rule,
    h("span", { class: "clip", title: finding.value_text }, finding.value_text),
    finding.message,
    statusBadge(finding.accepted ? "accepted" : finding.severity),
    timestamp(finding.first_seen),
  ];
}

/**
 * Returns the pass rate over time of one group, or of the whole check if `group` is `null`.
 * @param {RateSample[]} samples
 * @param {Group | null} group
 */
function passRateSeries(samples, group) {
  return samples
    .filter((sample) => sample.rows > 0)
    .map((sample) => ({
      at: Date.parse(sample.at),
      rate: Math.max(0, 1 - failingCount(sample, group) / sample.rows),
    }));
}

/**
 * @param {RateSample} sample
 * @param {Group | null} group
 */
function failingCount(sample, group) {
  if (!group) return sample.failing;
  const counts = sample[group.grouping];
  return Object.hasOwn(counts, group.name) ? counts[group.name] : 0;
}

/**
 * Says what the check's overall pass rate leaves out.
 * @param {Check} check
 */
function caveats({ overall, accepted, unchecked, rules }) {
  const sentences = [];
  if (overall?.whole_dataset === "fails") {
    sentences.push("The dataset fails as a whole.");
  }
  if (accepted > 0) {
    const verb = accepted === 1 ? "is" : "are";
    sentences.push(`${pluralize(accepted, "violation")} ${verb} accepted, not fixed.`);
  }
  if (rules.some((rule) => rule.severity !== "Violation" && rule.failing > 0)) {
    sentences.push("Rules of a lesser severity stop no row, and do not count here.");
  }
  if (unchecked > 0) {
    const verb = unchecked === 1 ? "is" : "are";
    sentences.push(`${pluralize(unchecked, "row")} ${verb} not checked.`);
  }
  return sentences.map((sentence) => h("p", {}, sentence));
}

/**
 * Shows how far the scan of the existing rows has come, and what was validated after it.
 * @param {Check} check
 */
function scanSection({ scan, sync, notes }) {
  const details =
    scan &&
    definitionList({
      Scan: h("span", { class: "row" }, statusBadge(scan.status), `version ${scan.version}`),
      Progress: scanProgress(scan.partitions ?? []),
      "Since then": sync && `${pluralize(sync.processed_count, "row")} validated as they changed`,
    });
  return section(
    "Historic progress",
    details || emptyState("No scan yet", "One starts once all that it reads has loaded."),
    notes.map((note) => h("p", { class: "soft" }, note)),
  );
}

/** @param {{ rows: number, processed_count: number, completed: boolean }[]} partitions */
function scanProgress(partitions) {
  if (partitions.length === 0) return null;

  let processedRows = 0;
  let totalRows = 0;
  for (const partition of partitions) {
    processedRows += partition.processed_count;
    totalRows += partition.rows;
  }
  const completedCount = partitions.filter((partition) => partition.completed).length;

  const share = totalRows > 0 ? processedRows / totalRows : 1;
  const bar = h("progress", { value: share, "aria-label": "Historic scan" });
  const rowsDone = `${formatNumber(processedRows)} of ${pluralize(totalRows, "row")}`;
  const partitionsDone = `${completedCount} of ${pluralize(partitions.length, "partition")}`;
  return h("span", { class: "row" }, bar, `${rowsDone}, ${partitionsDone}`);
}
