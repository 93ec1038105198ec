// Tests every page and control on the demo project, with an added source that fails.
//
// The tests share one server and run in order. The source `historian` fails while a file named
// `outage` exists, and hangs while one named `slow` does.

import assert from "node:assert/strict";
import { appendFileSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";

import { Site, eventuallyEquals, pageHelpers } from "./harness.js";

const MARKUP = "<img src=x onerror=alert(1)>";
const site = new Site();
let page;

const { button, link, section, waitForText } = pageHelpers(() => page);
const card = (name) => page.locator(`.card[data-key="${name}"]`);

/** Returns the sorted names of the cards, optionally narrowed by a CSS selector. */
function cardNames(selector = "") {
  const cards = page.locator(`.card${selector}`);
  return cards.evaluateAll((elements) => elements.map((element) => element.dataset.key).sort());
}

/** Returns how the graph is panned and zoomed. */
async function viewport() {
  const transform = await page.locator(".canvas > g").getAttribute("transform");
  const [x, y, zoom] = transform.match(/[-\d.]+/g).map(Number);
  return { x, y, zoom };
}

/** Clicks a button, and returns the download that it starts. */
async function downloadFrom(name) {
  const started = page.waitForEvent("download");
  await button(name).click();
  return started;
}

before(async () => {
  site.plimsoll("demo", ".");
  // Rules may read any dataset, so they would wait for the new source too.
  const project = readFileSync(join(site.folder, "plimsoll.yaml"), "utf8");
  const withoutRules = project
    .replace(/ +shapes: overdue.*\n/, "")
    .replace(/ +escalations:\n.*\n/, "");
  site.write("plimsoll.yaml", withoutRules);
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
  const firstTwoListed = async () => {
    const names = await page.locator(".attention h3").allTextContents();
    return names.slice(0, 2).sort();
  };
  await eventuallyEquals(firstTwoListed, ["historian", "order_quality"]);
  await site.screenshot(page, "home");

  const background = () =>
    page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
  const light = await background();
  await button("Theme").click();
  await page.reload();
  await link("Open the graph").click();
  await card("daily_cost").click();
  assert.notEqual(await background(), light);
  await site.screenshot(page, "graph-dark");
});

test("the graph has lanes, gates and shared cards, and finds and highlights", async () => {
  page = await site.open("plant/graph");
  await eventuallyEquals(
    () => page.locator(".lane").allTextContents(),
    ["Sources", "Models", "Checks and functions", "Destinations"],
  );
  assert.deepEqual(await page.locator(".gate text").allTextContents(), [
    "quarantine",
    "quarantine",
  ]);
  const members = await card("out/").locator(".member").allTextContents();
  assert.deepEqual(members.sort(), ["billing", "cost_report"]);
  const edge = page.locator('.edge[data-key="historian pressure"]');
  assert.equal(await edge.getAttribute("class"), "edge failing");

  await page.getByLabel("Find a node").pressSequentially("COST");
  assert.deepEqual(await cardNames(":not(.dim)"), ["daily_cost", "out/"]);
  await page.keyboard.press("Enter");
  await page.getByLabel("Find a node").fill("");
  await card("daily_cost").click();
  assert.deepEqual(await cardNames(":not(.dim)"), [
    "assets",
    "daily_cost",
    "order_quality",
    "out/",
    "work_orders",
  ]);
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
  assert.deepEqual(await cardNames(".dim"), []);
  assert.equal(await page.locator("aside").count(), 0);

  await card("pressure").press("Tab");
  const isFocused = (element) => element === document.activeElement;
  assert.equal(await card("pressure").evaluate(isFocused), false);
  for (const close of [() => page.keyboard.press("Escape"), () => button("Close").click()]) {
    await card("pressure").press("Enter");
    await page.locator("aside").waitFor();
    await close();
    await page.locator("aside").waitFor({ state: "detached" });
  }
  await card("pressure").click();
  await link("Open details").click();
  await section("Why it waits").getByText("plimsoll sync historian").waitFor();
  await site.screenshot(page, "node-waiting");
  await link("Show in graph").click();
  await page.locator("aside").waitFor();
});

test("the graph pans, zooms, fills the screen and downloads", async () => {
  page = await site.open("plant/graph");
  await card("assets").waitFor();
  await button("Fit").click();
  const start = await viewport();
  const gestures = {
    zoomIn: {
      perform: () => button("Zoom in").click(),
      hasEffect: ({ zoom }) => zoom > start.zoom,
    },
    zoomOut: {
      perform: () => button("Zoom out").click(),
      hasEffect: ({ zoom }) => zoom < start.zoom,
    },
    wheel: {
      async perform() {
        await page.mouse.move(700, 400);
        await page.mouse.wheel(0, -90);
      },
      hasEffect: ({ zoom }) => zoom > start.zoom,
    },
    key: {
      perform: () => page.locator(".canvas").press("ArrowLeft"),
      hasEffect: ({ x }) => x > start.x,
    },
    minimap: {
      perform: () => page.getByLabel("Minimap").click({ position: { x: 170, y: 60 } }),
      hasEffect: ({ x }) => x < start.x,
    },
    drag: {
      async perform() {
        await card("assets").hover();
        await page.mouse.down();
        await page.mouse.move(700, 600, { steps: 3 });
        await page.mouse.up();
      },
      hasEffect: ({ x, y }) => x > start.x && y > start.y,
    },
  };
  for (const [name, { perform, hasEffect }] of Object.entries(gestures)) {
    await perform();
    const outcome = async () => ({
      name,
      hasEffect: hasEffect(await viewport()),
      openPanels: await page.locator("aside").count(),
    });
    await eventuallyEquals(outcome, { name, hasEffect: true, openPanels: 0 });
    await button("Fit").click();
    assert.deepEqual(await viewport(), start);
  }

  await button("Fullscreen").click();
  await eventuallyEquals(() => page.evaluate(() => document.fullscreenElement?.tagName), "MAIN");
  await button("Exit fullscreen").click();
  await button("Fullscreen").waitFor();

  const download = await downloadFrom("Download PNG");
  const bytes = readFileSync(await download.path());
  assert.match(download.suggestedFilename(), /^data-flow-\d{4}-\d\d-\d\d\.png$/);
  assert.equal(bytes.toString("latin1", 1, 4), "PNG");
  assert.ok(bytes.length > 50_000);
  if (process.env.SCREENSHOTS) {
    await download.saveAs(join(process.env.SCREENSHOTS, "download.png"));
  }
});

test("Issues only leads to a failed job's log, and on to a Sync Now that succeeds", async () => {
  page = await site.open("plant/graph");
  await card("dashboard").click();
  await site.screenshot(page, "graph");
  const issueCount = () =>
    button(/Issues only/)
      .locator(".count")
      .textContent();
  const countBefore = Number(await issueCount());
  await button(/Issues only/).click();
  assert.deepEqual(await cardNames(":not(.healthy)"), [
    "daily_cost",
    "dashboard",
    "historian",
    "labour",
    "order_quality",
    "pressure",
  ]);
  const shown = await cardNames();
  assert.ok(!shown.includes("spares"));
  assert.ok(shown.includes("assets"));
  await card("dashboard").click();
  await link(/Log of job/).click();
  await page.getByRole("log").getByText("Connection refused by historian").waitFor();
  await site.screenshot(page, "job");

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
  await eventuallyEquals(issueCount, String(countBefore - 3));

  await link(/Notifications/).click();
  await waitForText("historian has recovered");
  await site.screenshot(page, "notifications");
});

test("jobs are listed by status, and can be canceled", async () => {
  site.write("slow", "");
  page = await site.open("plant/nodes/historian");
  await button("Sync Now").click();
  await link("All of its jobs").click();
  await link("Running").click();
  await eventuallyEquals(() => page.locator("tbody tr").count(), 1);
  await button("Cancel").click();
  await waitForText("No job has this status");
  rmSync(join(site.folder, "slow"));
  await link("Canceled").click();
  await link(/^Job \d/).click();
  await button("Sync Now").click();
  await waitForText("Completed");
  await link("Jobs").click();
  await waitForText("daily_cost");
  await site.screenshot(page, "jobs");
  await page.locator("tr", { hasText: "order_quality" }).last().getByRole("link").first().click();
  await section("Parts").getByText("partition 1").first().waitFor();
});

test("a node shows its partitions and completeness, and can be backfilled and paused", async () => {
  page = await site.open("plant/nodes/daily_cost");
  const day = page.locator("button.cell").first();
  const date = (await day.getAttribute("title")).slice(0, 10);
  await day.click();
  await section("Partitions").getByText(`${date}: current`).waitFor();
  await section("Completeness").getByText("work_orders").waitFor();
  await page.getByLabel("A row's key").fill("nothing");
  await button("Where is this row?").click();
  await waitForText("has the key `nothing`");
  await site.screenshot(page, "node");

  const backfill = async (from, to) => {
    await page.getByLabel("From").fill(from);
    await page.getByLabel("To", { exact: true }).fill(to);
    await button("Backfill").click();
  };
  const waitForOutcome = (text) => page.locator("td, .banner").getByText(text).first().waitFor();
  await backfill(date, "2020-01-01");
  await waitForOutcome("must not be after");
  await button("Dismiss").click();
  await backfill(date, date);
  await waitForOutcome("backfill");

  await button("Pause").click();
  await waitForText("someone paused it");
  await button("Resume").click();
  await waitForText("Up to date");
});

test("a check follows new data, has search and download, and shows markup as text", async () => {
  page = await site.open("plant/nodes/order_quality");
  const passRate = () => page.locator(".figure strong").first().textContent();
  const rateBefore = await passRate();

  const file = join(site.folder, "work_orders.csv");
  const lines = readFileSync(file, "utf8").split("\n");
  const assetColumn = lines[0].split(",").indexOf("asset");
  const template = lines[1].split(",").with(assetColumn, MARKUP);
  const newRows = Array.from({ length: 30 }, (_, index) => template.with(0, `X-${index + 10}`));
  appendFileSync(file, newRows.map((cells) => `${cells.join(",")}\n`).join(""));
  await eventuallyEquals(async () => (await passRate()) !== rateBefore, true);
  await site.screenshot(page, "check");

  const keys = () => section("Failing rows").locator("td:first-child").allTextContents();
  await page.getByLabel("Search failing rows").fill("ONERROR");
  await eventuallyEquals(async () => (await keys())[0], "X-10");
  await button("Next").click();
  await eventuallyEquals(keys, ["X-35", "X-36", "X-37", "X-38", "X-39"]);
  await button("Previous").click();
  await eventuallyEquals(async () => (await keys()).length, 25);
  assert.equal(await page.getByText(MARKUP).count(), 25);
  assert.equal(await page.locator("main img").count(), 0);

  const download = await downloadFrom("Download CSV");
  const csv = readFileSync(await download.path(), "utf8");
  assert.equal(csv.trim().split("\n").length, 31);

  await page.getByLabel("Rule", { exact: true }).selectOption("cost range");
  await waitForText("No finding matches");
  for (const name of ["cost range", "Consistency"]) {
    await button(name).click();
    await waitForText(`of rows pass ${name}`);
  }
  await section("Historic progress").getByText("Completed").scrollIntoViewIfNeeded();
  await site.screenshot(page, "check-rules");
});

test("a record shows its chain of causes", async () => {
  const item = (ruleId, resultValue, causedBy) => ({
    space: "dataQuality",
    externalId: `${ruleId}/W2`,
    sources: [
      {
        source: { space: "dataQuality", externalId: "RuleEngineResult" },
        properties: {
          ruleId,
          resultValue,
          resultType: "Inference",
          focusNode: "work_orders/W2",
          causedBy,
        },
      },
    ],
  });
  const items = [
    item("Overdue", "2025-03-04", []),
    item("Escalate", "Feed valve", [{ externalId: "Overdue/W2" }]),
  ];
  await fetch(`${site.url}/api/v1/accounts/plant/streams/rules/records`, {
    method: "POST",
    body: JSON.stringify({ items }),
  });
  page = await site.open("plant/records");
  const id = await page
    .locator("tr", { hasText: "Escalate" })
    .first()
    .getByRole("link")
    .textContent();
  await site.screenshot(page, "records");
  await page.getByLabel("A record's id").fill(id);
  await button("Show its causes").click();
  await eventuallyEquals(
    () => page.locator(".causes strong").allTextContents(),
    ["Escalate", "Overdue"],
  );
  await site.screenshot(page, "record");
  await page.locator(".causes a").last().click();
  await waitForText("No other record caused it");
});

test("another site's page can neither read nor act", async () => {
  page = await site.browser.newPage();
  await page.route("**/elsewhere", (route) =>
    route.fulfill({ contentType: "text/html", body: "" }),
  );
  await page.goto(`${site.url.replace("127.0.0.1", "localhost")}/elsewhere`);
  const attempt = async (root) => {
    const [read] = await Promise.allSettled([
      fetch(`${root}/graph`),
      fetch(`${root}/nodes/assets/pause`, { method: "POST", mode: "no-cors" }),
    ]);
    return read.status;
  };
  assert.equal(await page.evaluate(attempt, `${site.url}/api/v1/accounts/plant`), "rejected");
  assert.doesNotMatch(site.plimsoll("status", "assets"), /paused/);
});

test("a server with tokens asks for one, and a read-only token disables actions", async () => {
  page = await site.open("plant/nodes/assets");
  await button("Sync Now").waitFor();
  const token = site.plimsoll("token", "create", "ana");
  const signIn = async (secret) => {
    await page.getByLabel("Token").fill(secret);
    await button("Sign in").click();
  };
  await signIn("wrong");
  await waitForText("That token is unknown");
  await signIn(token);
  await waitForText("Read-only");
  assert.equal(await button("Sync Now").getAttribute("aria-disabled"), "true");
  await button("Sign out").click();
  await page.getByLabel("Token").waitFor();
  await site.screenshot(page, "sign-in");
});
