// A real server and a real Chromium, for one file of tests.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";

import { chromium } from "playwright-core";

const PLIMSOLL = resolve(process.env.PLIMSOLL ?? join(import.meta.dirname, "../../../target/debug/plimsoll"));

export class Site {
  folder = mkdtempSync(join(tmpdir(), "plimsoll-"));
  /** What any page has done wrong. */
  faults = [];

  write(name, text) {
    writeFileSync(join(this.folder, name), text);
  }

  plimsoll(...words) {
    return execFileSync(PLIMSOLL, words, { cwd: this.folder, encoding: "utf8", stdio: "pipe" }).trim();
  }

  async start(...flags) {
    this.server = spawn(PLIMSOLL, ["serve", "--listen", "0", ...flags], {
      cwd: this.folder,
      stdio: ["ignore", "ignore", "pipe"],
    });
    for await (const line of createInterface(this.server.stderr))
      if ((this.url = line.match(/console is at (\S+)/)?.[1])) break;
    assert.ok(this.url, "the server did not start");
    this.server.stderr.resume();
    this.browser = await chromium.launch({
      executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
      args: ["--disable-gpu", "--disable-quic"],
    });
  }

  async open(path = "", options = {}) {
    const page = await this.browser.newPage({ viewport: { width: 1440, height: 860 }, ...options });
    page.on("pageerror", (error) => this.faults.push(error.message));
    page.on(
      "console",
      (message) => message.text().includes("Content Security Policy") && this.faults.push(message.text()),
    );
    page.on(
      "request",
      (request) => request.url().replace("blob:", "").startsWith(this.url) || this.faults.push(request.url()),
    );
    await page.goto(`${this.url}/#/${path}`);
    return page;
  }

  /** With `SCREENSHOTS` set to a folder, it keeps a picture there. */
  async picture(page, name) {
    if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
  }

  async stop() {
    await this.browser?.close();
    if (this.server?.kill("SIGKILL")) await once(this.server, "exit");
    rmSync(this.folder, { recursive: true, maxRetries: 5 });
    assert.deepEqual(this.faults, []);
  }
}

/** Waits until `read` gives what is expected. */
export async function becomes(read, expected) {
  for (let tries = 0; ; tries++) {
    try {
      return assert.deepEqual(await read(), expected);
    } catch (error) {
      if (tries === 300) throw error;
    }
    await new Promise((wake) => setTimeout(wake, 100));
  }
}
