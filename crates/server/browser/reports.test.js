// Tests that the pages stay truthful when the data, a check or the server has a problem.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";

import { Site, eventuallyEquals, pageHelpers } from "./harness.js";

const site = new Site();
let page;

const { button, section, waitForText } = pageHelpers(() => page);

/** Writes 30 payments. The first `failingCount` are negative, and the last has no note. */
function writePayments(failingCount) {
  const rows = Array.from({ length: 30 }, (_, index) => {
    const amount = index < failingCount ? -1 : 1;
    const note = index < 29 ? "x" : "";
    return `p${index + 10},${amount},${note}`;
  });
  site.write("pay.csv", ["id,amount,note", ...rows].join("\n"));
}

before(async () => {
  writePayments(28);
  site.write("left.csv", "id\n1\n");
  site.write("right.csv", "id\n1\n");
  site.write("days.csv", `id,day,doc\n1,2025-03-01,1\n2,2025-03-02,no json\n`);
  site.write(
    "plimsoll.yaml",
    `name: shop
nodes:
  pay: { source: { file: pay.csv, key: id } }
  quality: { check: { dataset: pay, checks: [{ column: amount, min: 0 }] } }
  size:
    check:
      dataset: pay
      checks: [{ row_count: { min: 31 } }, { required: note, severity: warning }]
  left: { source: { file: left.csv, key: id } }
  right: { source: { file: right.csv, key: id } }
  both: { model: { key: id, sql: SELECT * FROM "left" UNION SELECT * FROM "right" } }
  days: { source: { file: days.csv, key: id }, partition: { by: day, column: day } }
  daily:
    model: { key: id, sql: "SELECT id, json(doc) AS doc FROM days" }
    partition: { by: day }`,
  );
  assert.throws(() => site.plimsoll("run"), /daily 2025-03-02/);
  await site.start();
});
afterEach(() => page.close());
after(() => site.stop());

test("a check's page follows its rows as they are corrected, accepted and outdated", async () => {
  page = await site.open("shop/nodes/quality");
  const keys = () => section("Failing rows").locator("td:first-child").allTextContents();
  await page.getByLabel("A row's key").fill("p36");
  await button("Where is this row?").click();
  await waitForText("it fails quality: amount range");
  await button("Next").click();
  await eventuallyEquals(keys, ["p35", "p36", "p37"]);

  writePayments(2);
  await eventuallyEquals(keys, ["p10", "p11"]);
  await waitForText("it passes every rule of quality");

  site.plimsoll("accept", "quality", "--reason", "refunds");
  await waitForText("2 violations are accepted, not fixed.");
  await waitForText("of rows have no open violation");

  await button("Pause").click();
  await waitForText("These figures are old: someone paused it");
  await button("Resume").click();
  await page.getByText("These figures are old").waitFor({ state: "detached" });
});

test("a whole-dataset rule fails without a pass rate, and a warning is called one", async () => {
  page = await site.open("shop/nodes/size");
  await waitForText("The dataset fails as a whole.");
  const cells = (rule) =>
    section("By rule").locator("tr", { hasText: rule }).locator("td").allTextContents();
  assert.deepEqual(await cells("row count"), [
    "row count",
    "Violation",
    "",
    "Whole dataset",
    "Fails",
  ]);
  assert.deepEqual(await cells("note required"), ["note required", "Warning", "", "1", "96.66%"]);
  await site.screenshot(page, "check-whole");

  await page.goto(`${site.url}/#/shop/records?container=DataQualityValidationRecord`);
  const badge = page.locator("tr", { hasText: "p39" }).locator(".badge");
  assert.equal(await badge.textContent(), "Warning");
});

test("a failed partition leads to its job", async () => {
  page = await site.open("shop/nodes/daily");
  await page.locator("button.cell.failed").click();
  await section("Partitions").getByText("2025-03-02: failed").waitFor();
  await section("Partitions").getByRole("link", { name: "Log of job" }).click();
  await waitForText("malformed JSON");
});

test("home lists every cause of a delay", async () => {
  page = await site.open("shop/");
  const causes = () =>
    page
      .locator(".attention > li", { hasText: "It holds up both" })
      .locator("h3")
      .allTextContents();
  rmSync(join(site.folder, "left.csv"));
  site.plimsoll("pause", "right");
  await eventuallyEquals(causes, ["left", "right"]);
});

test("an unknown account is not found", async () => {
  page = await site.open("other/nodes/pay");
  await waitForText("Not found");
  await page.getByRole("link", { name: "Go to the start page" }).click();
  await waitForText("Needs attention");
});

test("a frozen server shows a banner, also in fullscreen", async () => {
  page = await site.open("shop/graph");
  await button("Fullscreen").click();
  await button("Exit fullscreen").waitFor();
  const banner = page.locator("main").getByText("The server does not answer");
  site.server.kill("SIGSTOP");
  await banner.waitFor();
  site.server.kill("SIGCONT");
  await banner.waitFor({ state: "detached" });
});
