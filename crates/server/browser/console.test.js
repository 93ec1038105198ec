// Every page and every control, on the demo with a source that fails.

import assert from "node:assert/strict";
import { appendFileSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";

import { Site, becomes } from "./harness.js";

const MARKUP = "<img src=x onerror=alert(1)>";
const site = new Site();
let page;

const button = (name) => page.getByRole("button", { name, exact: typeof name === "string" });
const link = (name) => page.getByRole("link", { name, exact: typeof name === "string" });
const card = (name) => page.locator(`.card[data-key="${name}"]`);
const cards = (which = "") =>
  page.locator(`.card${which}`).evaluateAll((all) => all.map((own) => own.dataset.key).sort());
const shows = (text) => page.getByText(text).first().waitFor();
const sheet = (title) => page.locator("section", { has: page.getByRole("heading", { name: title }) });
const camera = async () => (await page.locator(".canvas > g").getAttribute("transform")).match(/[-\d.]+/g).map(Number);

before(async () => {
  site.plimsoll("demo", ".");
  // Rules may read any dataset, so they would wait for the new source too.
  const project = readFileSync(join(site.folder, "plimsoll.yaml"), "utf8");
  site.write("plimsoll.yaml", project.replace(/ +shapes: overdue.*\n/, "").replace(/ +escalations:\n.*\n/, ""));
  rmSync(join(site.folder, ".plimsoll"), { recursive: true });
  site.write(
    "fetch.sh",
    `echo 'Connecting to the historian' >&2
    [ -e outage ] && { cat outage >&2; exit 1; }
    while [ -e slow ]; do sleep 0.1; done
    printf 'id,bar\\nP-1,4\\n'`,
  );
  appendFileSync(
    join(site.folder, "plimsoll.yaml"),
    `
  historian: { command: { run: [sh, fetch.sh], output: { key: id } }, trigger: { every: 6 hours } }
  spares: { source: { file: assets.csv, key: id } }
  pressure: { model: { key: id, sql: SELECT * FROM historian } }
  dashboard: { destination: { dataset: pressure, file: share/pressure.csv } }
`,
  );
  site.plimsoll("sync", "timesheets", "--detach");
  site.plimsoll("run");
  site.write("outage", "Connection refused by historian.plant:5450\n");
  assert.throws(() => site.plimsoll("sync", "historian"));
  await site.start();
});
afterEach(() => page.close());
after(() => site.stop());

test("home says what needs attention, in light and in dark, and leads to the graph", async () => {
  page = await site.open("", { colorScheme: "light" });
  await becomes(
    () =>
      page
        .locator(".attention h3")
        .allTextContents()
        .then((all) => all.slice(0, 2).sort()),
    ["historian", "order_quality"],
  );
  await site.picture(page, "home");
  const ground = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
  const light = await ground();
  await button("Theme").click();
  await page.reload();
  await link("Open the graph").click();
  await card("daily_cost").click();
  assert.notEqual(await ground(), light);
  await site.picture(page, "graph-dark");
});

test("the graph has lanes, gates and shared cards, and finds and highlights", async () => {
  page = await site.open("plant/graph");
  await becomes(
    () => page.locator(".lane").allTextContents(),
    ["Sources", "Models", "Checks and functions", "Destinations"],
  );
  assert.deepEqual(await page.locator(".gate text").allTextContents(), ["quarantine", "quarantine"]);
  assert.deepEqual((await card("out/").locator(".member").allTextContents()).sort(), ["billing", "cost_report"]);
  assert.equal(await page.locator('.edge[data-key="historian pressure"]').getAttribute("class"), "edge failing");

  await page.getByLabel("Find a node").pressSequentially("COST");
  assert.deepEqual(await cards(":not(.dim)"), ["daily_cost", "out/"]);
  await page.keyboard.press("Enter");
  await page.getByLabel("Find a node").fill("");
  await card("daily_cost").click();
  assert.deepEqual(await cards(":not(.dim)"), ["assets", "daily_cost", "order_quality", "out/", "work_orders"]);
  assert.deepEqual(await page.locator("aside dt").allTextContents(), [
    "Last run",
    "Result",
    "Took",
    "Trigger",
    "State",
  ]);
  await page.getByRole("region", { name: "Reads from" }).getByRole("link").click();
  await page.getByRole("region", { name: "Feeds" }).getByRole("link", { name: "labour" }).click();
  assert.equal(await page.locator("aside h2").textContent(), "labour");
  await page.locator(".canvas").click({ position: { x: 5, y: 5 } });
  assert.deepEqual([await cards(".dim"), await page.locator("aside").count()], [[], 0]);

  await card("pressure").press("Tab");
  assert.equal(await card("pressure").evaluate((own) => own === document.activeElement), false);
  for (const close of [() => page.keyboard.press("Escape"), () => button("Close").click()]) {
    await card("pressure").press("Enter");
    await page.locator("aside").waitFor();
    await close();
    await page.locator("aside").waitFor({ state: "detached" });
  }
  await card("pressure").click();
  await link("Open details").click();
  await sheet("Why it waits").getByText("plimsoll sync historian").waitFor();
  await site.picture(page, "node-waiting");
  await link("Show in graph").click();
  await page.locator("aside").waitFor();
});

test("the graph pans, zooms, fills the screen and downloads", async () => {
  page = await site.open("plant/graph");
  await card("assets").waitFor();
  await button("Fit").click();
  const start = await camera();
  const gestures = {
    in: [() => button("Zoom in").click(), ([, , zoom]) => zoom > start[2]],
    out: [() => button("Zoom out").click(), ([, , zoom]) => zoom < start[2]],
    wheel: [() => page.mouse.move(700, 400).then(() => page.mouse.wheel(0, -90)), ([, , zoom]) => zoom > start[2]],
    key: [() => page.locator(".canvas").press("ArrowLeft"), ([x]) => x > start[0]],
    minimap: [() => page.getByLabel("Minimap").click({ position: { x: 170, y: 60 } }), ([x]) => x < start[0]],
    drag: [
      async () => {
        await card("assets").hover();
        await page.mouse.down();
        await page.mouse.move(700, 600, { steps: 3 });
        await page.mouse.up();
      },
      ([x, y]) => x > start[0] && y > start[1],
    ],
  };
  for (const [name, [act, holds]] of Object.entries(gestures)) {
    await act();
    await becomes(async () => [name, holds(await camera()), await page.locator("aside").count()], [name, true, 0]);
    await button("Fit").click();
    assert.deepEqual(await camera(), start);
  }
  await button("Fullscreen").click();
  await becomes(() => page.evaluate(() => document.fullscreenElement?.tagName), "MAIN");
  await button("Exit fullscreen").click();
  await button("Fullscreen").waitFor();

  const [download] = await Promise.all([page.waitForEvent("download"), button("Download PNG").click()]);
  const bytes = readFileSync(await download.path());
  assert.match(download.suggestedFilename(), /^data-flow-\d{4}-\d\d-\d\d\.png$/);
  assert.ok(bytes.toString("latin1", 1, 4) === "PNG" && bytes.length > 50_000);
  if (process.env.SCREENSHOTS) await download.saveAs(join(process.env.SCREENSHOTS, "download.png"));
});

test("late data leads from Issues only to the failed job's log, and on to a Sync Now that succeeds", async () => {
  page = await site.open("plant/graph");
  await card("dashboard").click();
  await site.picture(page, "graph");
  const count = Number(
    await button(/Issues only/)
      .locator(".count")
      .textContent(),
  );
  await button(/Issues only/).click();
  assert.deepEqual(await cards(":not(.healthy)"), [
    "daily_cost",
    "dashboard",
    "historian",
    "labour",
    "order_quality",
    "pressure",
  ]);
  assert.ok(!(await cards()).includes("spares") && (await cards()).includes("assets"));
  await card("dashboard").click();
  await link(/Log of job/).click();
  await page.getByRole("log").getByText("Connection refused by historian").waitFor();
  await site.picture(page, "job");

  rmSync(join(site.folder, "outage"));
  site.write("slow", "");
  await page.goBack();
  await card("historian").click();
  await button("Sync Now").click();
  await card("historian").getByText("Syncing…").waitFor();
  await button("Syncing").waitFor();
  rmSync(join(site.folder, "slow"));
  await button("Sync Now").waitFor();
  await page.getByRole("region", { name: "Run" }).getByText("Completed").waitFor();
  await becomes(
    () =>
      button(/Issues only/)
        .locator(".count")
        .textContent(),
    String(count - 3),
  );

  await link(/Notifications/).click();
  await shows("historian has recovered");
  await site.picture(page, "notifications");
});

test("jobs are listed by status, and can be canceled", async () => {
  site.write("slow", "");
  page = await site.open("plant/nodes/historian");
  await button("Sync Now").click();
  await link("All of its jobs").click();
  await link("Running").click();
  await becomes(() => page.locator("tbody tr").count(), 1);
  await button("Cancel").click();
  await shows("No job has this status");
  rmSync(join(site.folder, "slow"));
  await link("Canceled").click();
  await link(/^Job \d/).click();
  await button("Sync Now").click();
  await shows("Completed");
  await link("Jobs").click();
  await shows("daily_cost");
  await site.picture(page, "jobs");
  await page.locator("tr", { hasText: "order_quality" }).last().getByRole("link").first().click();
  await sheet("Parts").getByText("partition 1").first().waitFor();
});

test("a node shows its partitions and completeness, and takes orders", async () => {
  page = await site.open("plant/nodes/daily_cost");
  const day = page.locator("button.cell").first();
  const date = (await day.getAttribute("title")).slice(0, 10);
  await day.click();
  await sheet("Partitions").getByText(`${date}: current`).waitFor();
  await sheet("Completeness").getByText("work_orders").waitFor();
  await page.getByLabel("A row's key").fill("nothing");
  await button("Where is this row?").click();
  await shows("has the key `nothing`");
  await site.picture(page, "node");
  for (const [to, outcome] of [
    ["2020-01-01", "must not be after"],
    [date, "backfill"],
  ]) {
    await page.getByLabel("From").fill(date);
    await page.getByLabel("To", { exact: true }).fill(to);
    await button("Backfill").click();
    await page.locator("td, .banner").getByText(outcome).first().waitFor();
    if (to !== date) await button("Dismiss").click();
  }
  await button("Pause").click();
  await shows("someone paused it");
  await button("Resume").click();
  await shows("Up to date");
});

test("a check's rows can be searched and downloaded, it follows new data, and markup stays text", async () => {
  page = await site.open("plant/nodes/order_quality");
  const before = await page.locator(".figure strong").first().textContent();
  const file = join(site.folder, "work_orders.csv");
  const [header, first] = readFileSync(file, "utf8")
    .split("\n")
    .map((line) => line.split(","));
  const row = (n) => first.with(0, `X-${n}`).with(header.indexOf("asset"), MARKUP).join(",");
  appendFileSync(file, Array.from({ length: 30 }, (_, n) => `${row(n + 10)}\n`).join(""));
  await becomes(async () => (await page.locator(".figure strong").first().textContent()) !== before, true);
  await site.picture(page, "check");
  const keys = () => sheet("Failing rows").locator("td:first-child").allTextContents();
  await page.getByLabel("Search failing rows").fill("ONERROR");
  await becomes(async () => (await keys())[0], "X-10");
  await button("Next").click();
  await becomes(keys, ["X-35", "X-36", "X-37", "X-38", "X-39"]);
  await button("Previous").click();
  await becomes(async () => (await keys()).length, 25);
  assert.deepEqual([await page.getByText(MARKUP).count(), await page.locator("main img").count()], [25, 0]);
  const [download] = await Promise.all([page.waitForEvent("download"), button("Download CSV").click()]);
  assert.equal(
    readFileSync(await download.path(), "utf8")
      .trim()
      .split("\n").length,
    31,
  );
  await page.getByLabel("Rule", { exact: true }).selectOption("cost range");
  await shows("No finding matches");
  for (const name of ["cost range", "Consistency"]) {
    await button(name).click();
    await shows(`of rows pass ${name}`);
  }
  await sheet("Historic progress").getByText("Completed").scrollIntoViewIfNeeded();
  await site.picture(page, "check-rules");
});

test("a record shows its chain of causes", async () => {
  const item = (ruleId, resultValue, causedBy) => ({
    space: "dataQuality",
    externalId: `${ruleId}/W2`,
    sources: [
      {
        source: { space: "dataQuality", externalId: "RuleEngineResult" },
        properties: { ruleId, resultValue, resultType: "Inference", focusNode: "work_orders/W2", causedBy },
      },
    ],
  });
  const items = [item("Overdue", "2025-03-04", []), item("Escalate", "Feed valve", [{ externalId: "Overdue/W2" }])];
  await fetch(`${site.url}/api/v1/accounts/plant/streams/rules/records`, {
    method: "POST",
    body: JSON.stringify({ items }),
  });
  page = await site.open("plant/records");
  const id = await page.locator("tr", { hasText: "Escalate" }).first().getByRole("link").textContent();
  await site.picture(page, "records");
  await page.getByLabel("A record's id").fill(id);
  await button("Show its causes").click();
  await becomes(() => page.locator(".causes strong").allTextContents(), ["Escalate", "Overdue"]);
  await site.picture(page, "record");
  await page.locator(".causes a").last().click();
  await shows("No other record caused it");
});

test("another site's page can neither read nor act", async () => {
  page = await site.browser.newPage();
  await page.route("**/elsewhere", (route) => route.fulfill({ contentType: "text/html", body: "" }));
  await page.goto(`${site.url.replace("127.0.0.1", "localhost")}/elsewhere`);
  const attempt = (root) =>
    Promise.allSettled([
      fetch(`${root}/graph`),
      fetch(`${root}/nodes/assets/pause`, { method: "POST", mode: "no-cors" }),
    ]).then(([read]) => read.status);
  assert.equal(await page.evaluate(attempt, `${site.url}/api/v1/accounts/plant`), "rejected");
  assert.doesNotMatch(site.plimsoll("status", "assets"), /paused/);
});

test("with tokens it asks for one, and a read-only one gives no orders", async () => {
  page = await site.open("plant/nodes/assets");
  await button("Sync Now").waitFor();
  const token = site.plimsoll("token", "create", "ana");
  for (const [secret, outcome] of [
    ["wrong", "That token is unknown"],
    [token, "Read-only"],
  ]) {
    await page.getByLabel("Token").fill(secret);
    await button("Sign in").click();
    await shows(outcome);
  }
  assert.equal(await button("Sync Now").getAttribute("aria-disabled"), "true");
  await button("Sign out").click();
  await page.getByLabel("Token").waitFor();
  await site.picture(page, "sign-in");
});
