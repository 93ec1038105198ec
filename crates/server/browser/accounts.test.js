// Two accounts: one that is empty, and one with much to page through.

import { after, before, test } from "node:test";

import { Site, becomes } from "./harness.js";

const site = new Site();
const days = Array.from({ length: 400 }, (_, n) => new Date(Date.UTC(2024, 0, n + 1)).toISOString().slice(0, 10));

before(async () => {
  site.write("plimsoll.yaml", "name: bare\nnodes: {}");
  site.write("days.csv", ["day,n", ...days.map((day) => `${day},`)].join("\n"));
  site.write(
    "long.yaml",
    `name: "<b>long</b>"
nodes:
  days: { source: { file: days.csv, key: day }, partition: { by: day, column: day } }
  quality: { check: { dataset: days, checks: [required: n] } }
  monthly: { model: { key: day, sql: SELECT day FROM days }, partition: { by: month } }`,
  );
  site.plimsoll("run", "--project", "long.yaml");
  await site.start("--project", ".", "--project", "long.yaml");
});
after(() => site.stop());

test("empty pages say what to do, long ones turn, and a broken edit or a lost server shows", async () => {
  const page = await site.open();
  const [shows, press] = [
    (text) => page.getByText(text).first().waitFor(),
    (name) => page.locator("a, button").getByText(name, { exact: true }).first().click(),
  ];
  for (const [tab, advice] of Object.entries({
    Home: "plimsoll init",
    Jobs: "press Sync Now",
    Graph: "plimsoll init",
    Records: "Checks write them",
    Notifications: "email or Slack",
  })) {
    await press(tab);
    await shows(advice);
  }
  site.write("plimsoll.yaml", "name: bare\nnode: {}");
  await shows("unknown key `node`");

  await page.getByLabel("Account").selectOption("<b>long</b>");
  await press("Failing rows");
  await press("days");
  for (const [turn, count] of [
    ["Earlier", 34],
    ["Later", 366],
  ]) {
    await press(turn);
    await becomes(() => page.locator("button.cell").count(), count);
  }
  await site.picture(page, "calendar");
  await press("Records");
  await press("Validation");
  await press("Later records");
  await press("Back to the start");
  await shows("2024-01-01");

  site.write("days.csv", "day,n\n2024-01-01,1\n");
  await press("Graph");
  await page.locator('.card[data-key="days"]').click();
  await press("Confirm");
  await becomes(() => page.locator(".card.healthy").count(), 3);
  site.server.kill("SIGKILL");
  await shows("The server does not answer");
});
