// Prints the median time, in milliseconds, from asking for the page of a graph of 500 nodes to its first frame.

import { Site } from "./harness.js";

const site = new Site();
const branch = (n) => `
  rows${n}: { source: { file: rows.csv, key: id } }
  check${n}: { check: { dataset: rows${n}, checks: [required: ${n % 5 ? "id" : "n"}] } }
  clean${n}: { model: { key: id, sql: SELECT * FROM rows${n} }, inputs: { rows${n}: { gate: { check: check${n}, on_failure: quarantine } } } }
  joined${n}: { model: { key: id, sql: SELECT id FROM clean${n} JOIN clean${(n * 7 + 1) % 100} USING (id) } }
  export${n}: { destination: { dataset: joined${n}, file: out${n}/rows.csv } }`;
site.write("rows.csv", "id,n\n1,1\n2,\n");
site.write("plimsoll.yaml", `name: large\nnodes:${Array.from({ length: 100 }, (_, n) => branch(n)).join("")}`);
try {
  site.plimsoll("run");
  await site.start();
  const times = [];
  for (let round = 0; round < 5; round++) {
    const page = await site.open("large/graph");
    await page.waitForFunction(() => document.querySelectorAll(".card").length === 500);
    times.push(
      await page.evaluate(
        () => new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now())))),
      ),
    );
    await site.picture(page, "large");
    await page.close();
  }
  console.log(times.sort((a, b) => a - b)[2]);
} finally {
  await site.stop();
}
