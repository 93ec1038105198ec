// Runs a real server and a real Chromium for one file of tests.
//
// The environment can set `PLIMSOLL` and `CHROMIUM` to the programs to use, and `SCREENSHOTS` to a
// folder in which to keep pictures of the pages.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

import { chromium } from "playwright-core";

const DEBUG_BINARY = join(import.meta.dirname, "../../../target/debug/plimsoll");
const PLIMSOLL = resolve(process.env.PLIMSOLL ?? DEBUG_BINARY);

const MAX_RETRIES = 300;
const RETRY_MS = 100;

/** A project in a temporary folder, with its server and a browser. */
export class Site {
  folder = mkdtempSync(join(tmpdir(), "plimsoll-"));
  /** Uncaught errors, Content Security Policy violations and outside requests, from any page. */
  pageErrors = [];

  /** Writes a file in the project's folder. */
  write(name, text) {
    writeFileSync(join(this.folder, name), text);
  }

  /** Runs a command in the project's folder and returns its output. It throws on failure. */
  plimsoll(...args) {
    const options = { cwd: this.folder, encoding: "utf8", stdio: "pipe" };
    return execFileSync(PLIMSOLL, args, options).trim();
  }

  /** Starts the server on a free port, and then the browser. */
  async start(...flags) {
    this.server = spawn(PLIMSOLL, ["serve", "--listen", "0", ...flags], {
      cwd: this.folder,
      stdio: ["ignore", "ignore", "pipe"],
    });
    for await (const line of createInterface(this.server.stderr)) {
      this.url = line.match(/console is at (\S+)/)?.[1];
      if (this.url) break;
    }
    assert.ok(this.url, "the server did not start");
    // The rest of the log is discarded, so that the server never blocks on a full pipe.
    this.server.stderr.resume();

    this.browser = await chromium.launch({
      executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
      args: ["--disable-gpu", "--disable-quic"],
    });
  }

  /** Opens a path of the console in a new tab. */
  async open(path = "", options = {}) {
    const page = await this.browser.newPage({ viewport: { width: 1440, height: 860 }, ...options });
    page.on("pageerror", (error) => this.pageErrors.push(error.message));
    page.on("console", (message) => {
      if (message.text().includes("Content Security Policy")) this.pageErrors.push(message.text());
    });
    page.on("request", (request) => {
      const isToServer = request.url().replace("blob:", "").startsWith(this.url);
      if (!isToServer) this.pageErrors.push(request.url());
    });
    await page.goto(`${this.url}/#/${path}`);
    return page;
  }

  /** Keeps a picture of the page, if `SCREENSHOTS` is set. */
  async screenshot(page, name) {
    if (!process.env.SCREENSHOTS) return;
    await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
  }

  /** Cleans up, and fails if any page had an error. */
  async stop() {
    await this.browser?.close();
    const wasRunning = this.server?.kill("SIGKILL");
    if (wasRunning) await once(this.server, "exit");
    rmSync(this.folder, { recursive: true, maxRetries: 5 });
    assert.deepEqual(this.pageErrors, []);
  }
}

/** Returns shorthands for finding things on whichever page `currentPage` returns. */
export function pageHelpers(currentPage) {
  const byRole = (role, name) =>
    currentPage().getByRole(role, { name, exact: typeof name === "string" });
  return {
    button: (name) => byRole("button", name),
    link: (name) => byRole("link", name),
    section(title) {
      const heading = currentPage().getByRole("heading", { name: title });
      return currentPage().locator("section", { has: heading });
    },
    waitForText: (text) => currentPage().getByText(text).first().waitFor(),
  };
}

/** Calls `read` until it returns `expected`, and fails if that takes too long. */
export async function eventuallyEquals(read, expected) {
  for (let retries = 0; ; retries++) {
    try {
      assert.deepEqual(await read(), expected);
      return;
    } catch (error) {
      if (retries === MAX_RETRIES) throw error;
    }
    await sleep(RETRY_MS);
  }
}
