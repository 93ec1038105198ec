// Measures how long the Graph page takes to show 500 nodes.
//
// It prints the median time, in milliseconds, from the request for the page to its first frame.

import { Site } from "./harness.js";

const BRANCH_COUNT = 100;
const NODE_COUNT = 5 * BRANCH_COUNT;
const ROUNDS = 5;

/** Returns the YAML of five nodes. Each branch joins another, and every fifth check fails. */
function branch(n) {
  const requiredColumn = n % 5 === 0 ? "n" : "id";
  const other = (n * 7 + 1) % BRANCH_COUNT;
  return `
  rows${n}: { source: { file: rows.csv, key: id } }
  check${n}: { check: { dataset: rows${n}, checks: [required: ${requiredColumn}] } }
  clean${n}:
    model: { key: id, sql: SELECT * FROM rows${n} }
    inputs: { rows${n}: { gate: { check: check${n}, on_failure: quarantine } } }
  joined${n}: { model: { key: id, sql: SELECT id FROM clean${n} JOIN clean${other} USING (id) } }
  export${n}: { destination: { dataset: joined${n}, file: out${n}/rows.csv } }`;
}

/** Runs in the browser, and resolves to the page's age just after its next frame is painted. */
function timeOfNextFrame() {
  return new Promise((resolve) => {
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
  });
}

async function measure(site) {
  const page = await site.open("large/graph");
  const hasAllCards = (count) => document.querySelectorAll(".card").length === count;
  await page.waitForFunction(hasAllCards, NODE_COUNT);
  const milliseconds = await page.evaluate(timeOfNextFrame);
  await site.screenshot(page, "large");
  await page.close();
  return milliseconds;
}

const site = new Site();
const branches = Array.from({ length: BRANCH_COUNT }, (_, n) => branch(n));
site.write("rows.csv", "id,n\n1,1\n2,\n");
site.write("plimsoll.yaml", `name: large\nnodes:${branches.join("")}`);
try {
  site.plimsoll("run");
  await site.start();
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    times.push(await measure(site));
  }
  times.sort((a, b) => a - b);
  console.log(times[Math.floor(ROUNDS / 2)]);
} finally {
  await site.stop();
}
