// Tests the console with two accounts: one that is empty, and one with much to page through.

import { after, before, test } from "node:test";

import { Site, eventuallyEquals, pageHelpers } from "./harness.js";

const site = new Site();
const days = Array.from({ length: 400 }, (_, index) => {
  const date = new Date(Date.UTC(2024, 0, index + 1));
  return date.toISOString().slice(0, "YYYY-MM-DD".length);
});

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

test("empty pages advise, long ones turn, and a broken edit or lost server shows", async () => {
  const page = await site.open();
  const { waitForText } = pageHelpers(() => page);
  const press = (name) =>
    page.locator("a, button").getByText(name, { exact: true }).first().click();

  const adviceByTab = {
    Home: "plimsoll init",
    Jobs: "press Sync Now",
    Graph: "plimsoll init",
    Records: "Checks write them",
    Notifications: "email or Slack",
  };
  for (const [tab, advice] of Object.entries(adviceByTab)) {
    await press(tab);
    await waitForText(advice);
  }
  site.write("plimsoll.yaml", "name: bare\nnode: {}");
  await waitForText("unknown key `node`");

  await page.getByLabel("Account").selectOption("<b>long</b>");
  await press("Failing rows");
  await press("days");
  const partitionCount = () => page.locator("button.cell").count();
  await press("Earlier");
  await eventuallyEquals(partitionCount, 34);
  await press("Later");
  await eventuallyEquals(partitionCount, 366);
  await site.screenshot(page, "calendar");

  await press("Records");
  await press("Validation");
  await press("Later records");
  await press("Back to the start");
  await waitForText("2024-01-01");

  // Deleting nearly every row holds the job until it is confirmed.
  site.write("days.csv", "day,n\n2024-01-01,1\n");
  await press("Graph");
  await page.locator('.card[data-key="days"]').click();
  await press("Confirm");
  await eventuallyEquals(() => page.locator(".card.healthy").count(), 3);

  site.server.kill("SIGKILL");
  await waitForText("The server does not answer");
});
