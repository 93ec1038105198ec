// Records, and one record's chain of causes.

import { h, submitted } from "../dom.js";
import { badge, empty, facts, pager, section, table, when } from "../parts.js";

const CONTAINERS = { RuleEngineResult: "Rule results", DataQualityValidationRecord: "Validation" };
/** Deeper causes are a click away. */
const MAX_DEPTH = 30;

/** @param {unknown} value */
const text = (value) =>
  typeof value === "string" ? value : value === null || value === undefined ? "" : JSON.stringify(value, null, 2);

/** @param {StoredRecord} record */
const causes = ({ properties: { causedBy } }) =>
  Array.isArray(causedBy) ? causedBy.map((own) => text(own?.externalId)) : [];

/** @param {Context} context @param {string} id */
const address = (context, id) => context.link(`records/${encodeURIComponent(id)}`);

/** @param {StoredRecord} record */
const result = ({ state, properties }) =>
  state === "live" ? `${text(properties.resultType)} ${text(properties.resultValue)}` : badge(state);

/** @param {Context} context @returns {Page} */
export function recordsPage(context) {
  const container = context.query.get("container") ?? "RuleEngineResult";
  /** @type {{ items: StoredRecord[], next: string | null }} */
  let page;

  function render() {
    const tabs = Object.entries(CONTAINERS).map(([own, label]) =>
      h("a", { href: context.link("records", { container: own }), "aria-current": own === container && "true" }, label),
    );
    const rows = page.items.map((own) => [
      h("a", { class: "clip", href: address(context, own.externalId) }, own.externalId),
      text(own.properties.ruleId ?? own.properties.ruleSetId),
      result(own),
      text(own.properties.focusNode),
      causes(own).length || "",
      when(own.lastUpdatedTime),
    ]);
    const onsubmit = submitted(({ id }) => (location.hash = address(context, id)));
    return [
      h(
        "div",
        { class: "heading" },
        h("h1", { class: "grow" }, "Records"),
        h(
          "form",
          { class: "row", onsubmit },
          h("input", { name: "id", required: true, placeholder: "A record's id", "aria-label": "A record's id" }),
          h("button", {}, "Show its causes"),
        ),
      ),
      h("nav", { class: "tabs", "aria-label": "Kind" }, tabs),
      h(
        "section",
        { class: "sheet" },
        rows.length
          ? table(["Record", "Rule", "Result", "About", "#Causes", "Written"], rows)
          : empty(
              "No such records",
              "Checks write them for rows that fail, and rules and listeners for what they derive.",
            ),
        pager(context, "records", page.next, "Later records"),
      ),
    ];
  }

  return {
    title: "Records",
    load: async () =>
      void (page = await context.get("records", { container, cursor: context.query.get("cursor"), limit: 50 })),
    render,
  };
}

/** @param {Context} context @returns {Page} */
export function recordPage(context) {
  /** @type {{ items: StoredRecord[] }} */
  let lineage;

  function render() {
    const [[record], found, drawn] = [
      lineage.items,
      new Map(lineage.items.map((own) => [own.externalId, own])),
      new Set(),
    ];
    /** @param {string} id @param {number} depth @returns {Child} */
    const branch = (id, depth) => {
      const [own, isNew] = [found.get(id), !drawn.has(id) && drawn.add(id)];
      if (!own) return h("li", {}, h("div", {}, id, h("p", { class: "soft" }, "It is not in this store.")));
      const below = isNew && depth < MAX_DEPTH ? causes(own).map((cause) => branch(cause, depth + 1)) : [];
      const summary = [
        h(
          "p",
          { class: "row" },
          h("strong", {}, text(own.properties.ruleId)),
          result(own),
          h("span", { class: "soft" }, when(own.lastUpdatedTime)),
        ),
        h("p", { class: "soft" }, text(own.properties.focusNode)),
      ];
      return h(
        "li",
        {},
        h(
          "div",
          {},
          depth > 0 && h("p", { class: "soft" }, isNew ? "because of" : "because of, as above"),
          summary,
          h("a", { href: address(context, id) }, id),
        ),
        below.length > 0 && h("ul", {}, below),
      );
    };
    return [
      h("h1", {}, context.subject),
      section(
        "Chain of causes",
        h("ul", { class: "causes" }, branch(record.externalId, 0)),
        record.state !== "retracted" &&
          !causes(record).length &&
          h("p", { class: "soft" }, "No other record caused it: it follows from the data."),
      ),
      section(
        "Properties",
        facts(
          Object.fromEntries(
            Object.entries(record.properties).map(([name, value]) => [
              name,
              typeof value === "object" && value ? h("pre", {}, text(value)) : text(value),
            ]),
          ),
        ),
      ),
    ];
  }

  return {
    title: "Record",
    load: async () => void (lineage = await context.get("records/lineage", { id: context.subject })),
    render,
  };
}
