// What the browser tests share. crates/unskew/tests/it/dashboard.rs starts a server for each file, and passes its URL.
//
// Each test has a fresh page, and fails if that logs an error or asks anything of another origin.

/** @import { Browser, Page } from "playwright-core" */
const assert = require("node:assert/strict");
const { existsSync } = require("node:fs");
const path = require("node:path");
const { after, test } = require("node:test");
const { setTimeout: sleep } = require("node:timers/promises");
const { chromium } = require("playwright-core");

const PATIENCE_MS = 60_000;
const FLAGS = ["gpu", "quic", "background-networking", "component-update", "sync"].map((name) => `--disable-${name}`);
const { origin } = new URL(process.argv[2] ?? "");

/** @type {Promise<Browser> | undefined} */
let browser;
after(async () => (await browser)?.close());

function launch() {
  const onPath = (process.env.PATH ?? "").split(path.delimiter).map((folder) => path.join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  assert(executablePath, "chromium is not on PATH, and CHROMIUM is not set");
  return chromium.launch({ executablePath, args: [...FLAGS, "--no-first-run"] });
}

/**
 * @param {string} name @param {(page: Page) => Promise<void>} body
 * @param {RegExp} [expected] Chromium logs every failed request, also those that the test brings about.
 */
function scenario(name, body, expected) {
  test(name, async () => {
    const page = await (await (browser ??= launch())).newPage({ ignoreHTTPSErrors: true });
    page.setDefaultTimeout(PATIENCE_MS);
    /** @type {string[]} */
    const faults = [];
    page.on("console", (message) => expected?.test(message.text()) || faults.push(message.text()));
    page.on("pageerror", (error) => faults.push(String(error)));
    page.on("request", (request) => new URL(request.url()).origin === origin || faults.push(request.url()));
    try {
      await body(page);
      assert.deepEqual(faults, []);
    } catch (error) {
      console.error(faults, await page.locator("body").innerText());
      throw error;
    } finally {
      await page.close();
    }
  });
}

/** @param {Page} page @param {string} view @param {Record<string, string>} parameters */
async function visit(page, view, parameters = {}) {
  await page.goto(`${origin}/#/${view}?${new URLSearchParams(parameters)}`);
  await page.locator("main[aria-busy=false]").waitFor();
}

/** @param {string} method @param {object} request @returns {Promise<any>} */
async function call(method, request = {}, { status = 200, token = "" } = {}) {
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  const response = await fetch(`${origin}/unskew.v1.${method}`, {
    method: "POST",
    headers,
    body: JSON.stringify(request),
  });
  const text = await response.text();
  assert.equal(response.status, status, text);
  return JSON.parse(text);
}

/** Repeats `check` until it passes. @param {() => Promise<unknown>} check */
async function eventually(check) {
  for (const began = Date.now(); ; await sleep(50)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() - began > PATIENCE_MS) throw error;
    }
  }
}

/** @param {Page} page @param {string} token */
async function signIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

/** @param {Page} page @param {string} name */
const panel = (page, name) => page.getByRole("region", { name, exact: true });

/** The text of each cell of a panel's table. @param {Page} page @param {string} name @returns {Promise<string[][]>} */
const rows = (page, name) =>
  panel(page, name)
    .locator("tbody tr")
    .evaluateAll((all) => all.map((row) => [...row.children].map((cell) => cell.textContent ?? "")));

/** Waits until a column of a panel's table is `expected`. @param {Page} page @param {string} name @param {number} index @param {string[]} expected */
const column = (page, name, index, expected) =>
  eventually(async () =>
    assert.deepEqual(
      (await rows(page, name)).map((row) => row[index]),
      expected,
    ),
  );

module.exports = { call, column, eventually, origin, panel, rows, scenario, signIn, sleep, visit };
