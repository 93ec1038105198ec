// What the pages say is true, also when the data, the check or the server is in a bad way.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";

import { Site, becomes } from "./harness.js";

const site = new Site();
let page;

const shows = (text) => page.getByText(text).first().waitFor();
const button = (name) => page.getByRole("button", { name, exact: true });
const sheet = (title) => page.locator("section", { has: page.getByRole("heading", { name: title }) });

/** Thirty payments, of which the first `failing` have a negative amount. The last has no note. */
function writePayments(failing) {
  const rows = Array.from({ length: 30 }, (_, n) => `p${n + 10},${n < failing ? -1 : 1},${n < 29 ? "x" : ""}`);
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
  size: { check: { dataset: pay, checks: [{ row_count: { min: 31 } }, { required: note, severity: warning }] } }
  left: { source: { file: left.csv, key: id } }
  right: { source: { file: right.csv, key: id } }
  both: { model: { key: id, sql: SELECT * FROM "left" UNION SELECT * FROM "right" } }
  days: { source: { file: days.csv, key: id }, partition: { by: day, column: day } }
  daily: { model: { key: id, sql: "SELECT id, json(doc) AS doc FROM days" }, partition: { by: day } }`,
  );
  assert.throws(() => site.plimsoll("run"), /daily 2025-03-02/);
  await site.start();
});
afterEach(() => page.close());
after(() => site.stop());

test("a check's page follows its rows as they are mended, accepted and left behind", async () => {
  page = await site.open("shop/nodes/quality");
  const keys = () => sheet("Failing rows").locator("td:first-child").allTextContents();
  await page.getByLabel("A row's key").fill("p36");
  await button("Where is this row?").click();
  await shows("it fails quality: amount range");
  await button("Next").click();
  await becomes(keys, ["p35", "p36", "p37"]);

  writePayments(2);
  await becomes(keys, ["p10", "p11"]);
  await shows("it passes every rule of quality");

  site.plimsoll("accept", "quality", "--reason", "refunds");
  await shows("2 violations are accepted, not mended.");
  await shows("of rows have no open violation");

  await button("Pause").click();
  await shows("These figures are old: someone paused it");
  await button("Resume").click();
  await page.getByText("These figures are old").waitFor({ state: "detached" });
});

test("a rule about the whole dataset fails with no share, and a warning is called one", async () => {
  page = await site.open("shop/nodes/size");
  await shows("The dataset fails as a whole.");
  const cells = (rule) => sheet("By rule").locator("tr", { hasText: rule }).locator("td").allTextContents();
  assert.deepEqual(await cells("row count"), ["row count", "Violation", "", "Whole dataset", "Fails"]);
  assert.deepEqual(await cells("note required"), ["note required", "Warning", "", "1", "96.66%"]);
  await site.picture(page, "check-whole");

  await page.goto(`${site.url}/#/shop/records?container=DataQualityValidationRecord`);
  assert.equal(await page.locator("tr", { hasText: "p39" }).locator(".badge").textContent(), "Warning");
});

test("a failed partition leads to its job", async () => {
  page = await site.open("shop/nodes/daily");
  await page.locator("button.cell.failed").click();
  await sheet("Partitions").getByText("2025-03-02: failed").waitFor();
  await sheet("Partitions").getByRole("link", { name: "Log of job" }).click();
  await shows("malformed JSON");
});

test("home lists every cause of a holdup", async () => {
  page = await site.open("shop/");
  const holders = () =>
    page.locator(".attention > li", { hasText: "It holds up both" }).locator("h3").allTextContents();
  rmSync(join(site.folder, "left.csv"));
  site.plimsoll("pause", "right");
  await becomes(holders, ["left", "right"]);
});

test("an unknown account is not found", async () => {
  page = await site.open("other/nodes/pay");
  await shows("Not found");
  await page.getByRole("link", { name: "Go to the start page" }).click();
  await shows("Needs attention");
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
