// The Records page, and the page of one record with the chain of records that caused it.

import {
  definitionList,
  emptyState,
  pageLinks,
  section,
  statusBadge,
  table,
  timestamp,
} from "../components.js";
import { formHandler, h } from "../dom.js";

const PAGE_SIZE = 50;

/** The label of each tab, by the container whose records it lists. */
const CONTAINER_TABS = {
  RuleEngineResult: "Rule results",
  DataQualityValidationRecord: "Validation",
};

/** How many levels of causes are drawn. The page of the deepest record shows the rest. */
const MAX_DEPTH = 30;

/**
 * @param {Context} context
 * @returns {Page}
 */
export function recordsPage(context) {
  const container = context.query.get("container") ?? "RuleEngineResult";
  /** @type {{ items: StoredRecord[], next: string | null }} */
  let page;

  async function load() {
    const cursor = context.query.get("cursor");
    page = await context.get("records", { container, cursor, limit: PAGE_SIZE });
  }

  function render() {
    const tabs = Object.entries(CONTAINER_TABS).map(([tabContainer, label]) => {
      const href = context.link("records", { container: tabContainer });
      return h("a", { href, "aria-current": tabContainer === container && "true" }, label);
    });
    const links = pageLinks(context, "records", page.next, "Later records");
    return [
      h("div", { class: "heading" }, h("h1", { class: "grow" }, "Records"), lookupForm(context)),
      h("nav", { class: "tabs", "aria-label": "Kind" }, tabs),
      h("section", { class: "sheet" }, recordTable(context, page.items), links),
    ];
  }

  return { title: "Records", load, render };
}

/** @param {Context} context */
function lookupForm(context) {
  const onsubmit = formHandler(({ id }) => {
    location.hash = recordAddress(context, id);
  });
  const label = "A record's id";
  return h(
    "form",
    { class: "row", onsubmit },
    h("input", { name: "id", required: true, placeholder: label, "aria-label": label }),
    h("button", {}, "Show its causes"),
  );
}

/**
 * @param {Context} context
 * @param {StoredRecord[]} records
 */
function recordTable(context, records) {
  if (records.length === 0) {
    const advice =
      "Checks write them for rows that fail, and rules and listeners for what they derive.";
    return emptyState("No such records", advice);
  }
  const rows = records.map((record) => [
    h("a", { class: "clip", href: recordAddress(context, record.externalId) }, record.externalId),
    formatValue(record.properties.ruleId ?? record.properties.ruleSetId),
    recordResult(record),
    formatValue(record.properties.focusNode),
    causeIds(record).length || "",
    timestamp(record.lastUpdatedTime),
  ]);
  return table(["Record", "Rule", "Result", "About", "#Causes", "Written"], rows);
}

/**
 * @param {Context} context
 * @returns {Page}
 */
export function recordPage(context) {
  /**
   * The record, followed by its direct and indirect causes.
   * @type {{ items: StoredRecord[] }}
   */
  let lineage;

  async function load() {
    lineage = await context.get("records/lineage", { id: context.subject });
  }

  function render() {
    const [record] = lineage.items;
    const followsFromData = record.state !== "retracted" && causeIds(record).length === 0;
    const note =
      followsFromData &&
      h("p", { class: "soft" }, "No other record caused it: it follows from the data.");
    return [
      h("h1", {}, context.subject),
      section("Chain of causes", causeTree(context, lineage.items), note),
      section("Properties", propertyList(record)),
    ];
  }

  return { title: "Record", load, render };
}

/**
 * Draws the first record with its causes nested below it. A record that appears more than once has
 * its causes drawn only the first time.
 * @param {Context} context
 * @param {StoredRecord[]} records
 */
function causeTree(context, records) {
  const recordsById = new Map(records.map((record) => [record.externalId, record]));
  const drawnIds = new Set();

  /**
   * @param {string} id
   * @param {number} depth
   * @returns {Child}
   */
  function branch(id, depth) {
    const record = recordsById.get(id);
    if (!record) {
      return h("li", {}, h("div", {}, id, h("p", { class: "soft" }, "It is not in this store.")));
    }

    const isRepeat = drawnIds.has(id);
    drawnIds.add(id);
    const shownCauses = isRepeat || depth >= MAX_DEPTH ? [] : causeIds(record);
    const branches = shownCauses.map((causeId) => branch(causeId, depth + 1));

    const connective = isRepeat ? "because of, as above" : "because of";
    const description = h(
      "div",
      {},
      depth > 0 && h("p", { class: "soft" }, connective),
      recordSummary(record),
      h("a", { href: recordAddress(context, id) }, id),
    );
    return h("li", {}, description, branches.length > 0 && h("ul", {}, branches));
  }

  return h("ul", { class: "causes" }, branch(records[0].externalId, 0));
}

/** @param {StoredRecord} record */
function recordSummary(record) {
  const rule = h("strong", {}, formatValue(record.properties.ruleId));
  const written = h("span", { class: "soft" }, timestamp(record.lastUpdatedTime));
  return [
    h("p", { class: "row" }, rule, recordResult(record), written),
    h("p", { class: "soft" }, formatValue(record.properties.focusNode)),
  ];
}

/** @param {StoredRecord} record */
function propertyList({ properties }) {
  const entries = Object.entries(properties).map(([name, value]) => {
    const text = formatValue(value);
    const isStructured = typeof value === "object" && value !== null;
    return [name, isStructured ? h("pre", {}, text) : text];
  });
  return definitionList(Object.fromEntries(entries));
}

/**
 * Shows the value of a rule's live result, or the state of any other record.
 * @param {StoredRecord} record
 */
function recordResult({ state, properties }) {
  if (state !== "live") return statusBadge(state);
  return `${formatValue(properties.resultType)} ${formatValue(properties.resultValue)}`;
}

/**
 * Returns the ids of the records that directly caused a record.
 * @param {StoredRecord} record
 */
function causeIds(record) {
  const { causedBy } = record.properties;
  if (!Array.isArray(causedBy)) return [];
  return causedBy.map((cause) => formatValue(cause?.externalId));
}

/**
 * @param {Context} context
 * @param {string} id
 */
function recordAddress(context, id) {
  return context.link(`records/${encodeURIComponent(id)}`);
}

/**
 * Formats a property of a record, which may hold any JSON value.
 * @param {unknown} value
 */
function formatValue(value) {
  if (typeof value === "string") return value;
  if (value === null || value === undefined) return "";
  return JSON.stringify(value, null, 2);
}
