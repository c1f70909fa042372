// Signing in, on a server with two tokens: one that may do anything, and one that may read only `chat`.

/** @import { Page } from "playwright-core" */
const assert = require("node:assert/strict");
const { call, column, panel, scenario, signIn, visit } = require("./harness.cjs");

const [admin = "", reader = ""] = process.argv.slice(3);
const REFUSALS = /status of 40[13]/;

/** @param {Page} page */
const stored = (page) =>
  page.evaluate(() => [Object.values(sessionStorage), Object.values(localStorage), document.cookie, location.search]);

scenario(
  "a token is asked for, kept in the session only, and forgotten",
  async (page) => {
    for (const namespace of ["chat", "secret"]) {
      const [series, token] = [`${namespace}-series`, admin];
      await call("Namespaces/Create", { name: namespace, events: {} }, { token });
      await call(
        "Events/Write",
        { namespace, events: [{ series, time: "2024-01-01T00:00:00Z", id: "m1" }] },
        { token },
      );
      await call("Sizing/Sample", { namespace }, { token });
      await call("Splits/Start", { namespace, series }, { token });
    }
    await visit(page, "namespaces");
    await signIn(page, "not-a-token-of-this-server");
    await page.getByText("The server does not know that token.").waitFor();
    assert.deepEqual(await stored(page), [[], [], "", ""]);
    await signIn(page, admin);
    await column(page, "All namespaces", 0, ["chat", "secret"]);
    await page.reload();
    await column(page, "All namespaces", 0, ["chat", "secret"]);
    assert.deepEqual(await stored(page), [[admin], [], "", ""]);
    await page.getByRole("button", { name: "Sign out" }).click();
    await page.getByRole("heading", { name: "Sign in" }).waitFor();
    assert.deepEqual(await stored(page), [[], [], "", ""]);
    assert.doesNotMatch(await page.content(), /secret/);
  },
  REFUSALS,
);

scenario(
  "a token for one namespace sees that one in every view, and is told what it may not see",
  async (page) => {
    await visit(page, "");
    await signIn(page, reader);
    await column(page, "Splits", 0, ["chat-series"]);
    await column(page, "Widest keys", 0, ["chat-series"]);
    for (const namespace of ["chat", "secret"]) {
      await call("Events/Read", { namespace, series: `${namespace}-series` }, { token: admin });
    }
    await column(page, "Hottest keys", 0, ["chat-series"]);
    await visit(page, "disk");
    await column(page, "Disk use", 0, ["chat"]);
    assert.equal(await page.getByText("The whole store").count(), 0);
    await visit(page, "members");
    await panel(page, "Nodes").waitFor();
    await visit(page, "events", { namespace: "secret", series: "secret-series" });
    await page.getByRole("heading", { name: "Not allowed" }).waitFor();
    await signIn(page, admin);
    await column(page, "Events", 1, ["m1"]);
  },
  REFUSALS,
);
