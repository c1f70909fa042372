// Empty states, the event browser, awkward text, exact counts and a lost connection, on a server that starts empty.

const assert = require("node:assert/strict");
const { call, column, eventually, origin, panel, rows, scenario, sleep, visit } = require("./harness.cjs");

/** @param {number} number */
const minute = (number) => new Date(Date.UTC(2024, 0, 1, 0, number)).toISOString();

/** The ids from `first` to `last`, in that order. @param {number} first @param {number} last */
const ids = (first, last) =>
  Array.from({ length: Math.abs(last - first) + 1 }, (_, index) => `m${first + index * Math.sign(last - first)}`);

scenario("an empty server says what each view would show", async (page) => {
  const policy = (await fetch(origin)).headers.get("content-security-policy") ?? "";
  assert(/default-src 'none'.*frame-ancestors 'none'/.test(policy) && !policy.includes("unsafe"), policy);
  const views = {
    "": "unskew import",
    namespaces: "unskew namespace create",
    splits: "No splits",
    keys: "Nothing is being read",
    disk: "No namespace takes any room",
    events: "No namespace of events",
    elsewhere: "There is no such page",
  };
  for (const [view, text] of Object.entries(views)) {
    await visit(page, view);
    await page.getByText(text).waitFor();
  }
});

scenario("the browser pages, narrows and filters a series by keyboard", async (page) => {
  await call("Namespaces/Create", { name: "chat", events: {} });
  const events = ids(0, 119).map((id, number) => ({
    series: "general",
    time: minute(number),
    id,
    items: { ten: `${number % 10}` },
  }));
  await call("Events/Write", { namespace: "chat", events });
  await visit(page, "events");
  await page.getByRole("link", { name: "general" }).press("Enter");
  await column(page, "Events", 1, ids(119, 70));
  await page.getByRole("link", { name: "Next" }).first().press("Enter");
  await column(page, "Events", 1, ids(69, 20));
  await page.keyboard.press("Enter");
  await column(page, "Events", 1, ids(19, 0));
  assert.equal(await page.getByRole("link", { name: "Next" }).count(), 0);
  await page.getByRole("link", { name: "Previous" }).first().press("Enter");
  await column(page, "Events", 1, ids(69, 20));
  await page.reload();
  await column(page, "Events", 1, ids(69, 20));
  await page.getByRole("link", { name: "Next" }).first().click();
  await column(page, "Events", 1, ids(19, 0));
  await page.reload();
  await page.getByRole("link", { name: "Previous" }).first().click();
  await column(page, "Events", 1, ids(69, 20));

  const fields = { From: "2024-01-01 00:13", Before: "2024-01-01T02:43:00+02:00", "With item": "ten", "Equal to": "3" };
  for (const [label, text] of Object.entries(fields)) await page.getByLabel(label).fill(text);
  await page.getByLabel("Order").selectOption("Oldest first");
  await page.getByLabel("Equal to").press("Enter");
  await column(page, "Events", 1, ["m13", "m23", "m33"]);
  await page.goBack();
  await column(page, "Events", 1, ids(69, 20));
});

scenario("markup and control characters in names and items stay text", async (page) => {
  const markup = `<img src=x onerror=console.error(1)><b>"'&amp;#/?%20`;
  const [series, shown] = [`${markup}\n\u202e`, `${markup}\\n\\u{202e}`];
  await call("Namespaces/Create", { name: "odd", events: {} });
  const event = { series, time: minute(0), id: markup, items: { [markup]: markup }, payload: btoa(markup) };
  await call("Events/Write", { namespace: "odd", events: [event] });
  await call("Sizing/Sample", { namespace: "odd" });
  await call("Splits/Start", { namespace: "odd", series });
  for (const view of ["namespaces", "splits", "keys", "events"]) {
    await visit(page, view, { namespace: "odd" });
    await page.getByRole("heading", { level: 1, name: view === "namespaces" ? "odd" : view }).waitFor();
    await page.getByRole("link", { name: shown, exact: true }).last().click();
    await column(page, "Events", 1, [markup]);
  }
  // The line break survives the form too.
  await page.getByLabel("Order").selectOption("Oldest first");
  await page.getByRole("button", { name: "Read" }).click();
  await page.locator("option[value=oldest][selected]").waitFor({ state: "attached" });
  assert.deepEqual(await page.locator(".items dt, .items dd").allTextContents(), [markup, markup]);
  assert.equal(await page.locator("main img, main b").count(), 0);
});

scenario("slices are paged", async (page) => {
  await call("Namespaces/Create", { name: "long", events: { slice: "60s", tuner: { mode: "TUNER_MODE_OFF" } } });
  await call("Events/Write", {
    namespace: "long",
    events: ids(0, 21).map((id, number) => ({ series: "s", time: minute(number), id })),
  });
  await visit(page, "namespaces", { namespace: "long" });
  assert.equal((await rows(page, "Partition sizes")).length, 20);
  await page.getByRole("link", { name: "Next" }).click();
  await column(page, "Partition sizes", 0, ["2024-01-01 00:01:00", "2024-01-01"]);
});

scenario("latency counts what happened since the page opened, without the dashboard's own calls", async (page) => {
  const fail = () => call("Events/ListSeries", { namespace: "absent" }, { status: 404 });
  await fail();
  await visit(page, "latency");
  await Promise.all([fail(), fail(), fail(), call("Namespaces/List"), call("Cluster/Members")]);
  await column(page, "Methods", 6, ["3 not_found "]);
  const [[method, , , p50] = []] = await rows(page, "Methods");
  assert.match(`${method} ${p50}`, /^Events\/ListSeries [\d.]+ m?s$/);
});

scenario("percentiles are interpolated, and counters that start again give no figure", async (page) => {
  await visit(page, "members");
  const figures = await page.evaluate(async (module) => {
    const { parse, since, quantile } = await import(module);
    const line = (/** @type {number} */ count, /** @type {number} */ index) =>
      `unskew_request_duration_seconds_bucket{le="${["1.0", "3.0", "+Inf"][index % 3]}",n="${index > 2}",method="A/B"} ${count}\n`;
    const [before, now] = [
      [5, 5, 5],
      [7, 9, 9, 0, 2, 4],
    ].map((counts) => parse(counts.map(line).join("")));
    return [...[0.125, 0.5, 0.99].map((share) => quantile(since(now, before).get("A/B"), share)), since(before, now)];
  }, `${origin}/dashboard/metrics.js`);
  assert.deepEqual(figures, [0.5, 2, 3, undefined]);
});

scenario("readings of two different nodes give no figure", async (page) => {
  await visit(page, "members");
  const figures = await page.evaluate(async (module) => {
    const { measure, history } = await import(module);
    const { fetch } = globalThis;
    for (const [index, started] of [7, 7, 8, 8].entries()) {
      const text = `process_start_time_seconds ${started}\n`;
      globalThis.fetch = async (path, options) => (path === "metrics" ? new Response(text) : fetch(path, options));
      performance.now = () => index * 2000;
      await measure();
    }
    return history("", () => 1).map((/** @type {{ value?: number }} */ { value }) => value);
  }, `${origin}/dashboard/traffic.js?apart`);
  assert.deepEqual(figures, [1, undefined, 1]);
});

scenario("a hidden tab asks nothing", async (page) => {
  const hide = (/** @type {boolean} */ value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  };
  await visit(page, "members");
  await page.evaluate(hide, true);
  await page.waitForLoadState("networkidle");
  let asked = 0;
  page.on("request", () => asked++);
  await sleep(2_500);
  assert.equal(asked, 0);
  await page.evaluate(hide, false);
  await eventually(async () => assert(asked > 0));
});

scenario(
  "errors are shown, and a lost connection keeps the page and recovers",
  async (page) => {
    await visit(page, "events", { namespace: "chat", series: "general", start: "yesterday" });
    await panel(page, "Events").getByRole("alert").waitFor();
    await visit(page, "namespaces", { namespace: "absent" });
    await page.getByRole("alert").getByText("absent").waitFor();
    await visit(page, "members");
    await panel(page, "Nodes").waitFor();
    await page.context().setOffline(true);
    await page.getByText("The server cannot be reached. What is shown is out of date.").waitFor();
    assert.equal((await rows(page, "Nodes")).length, 1);
    await page.context().setOffline(false);
    await page.getByRole("alert").waitFor({ state: "hidden" });
  },
  /status of 40[04]|ERR_INTERNET_DISCONNECTED/,
);
