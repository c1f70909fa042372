// What the person on call looks for, on a server that starts empty. The last argument is its process id.

const assert = require("node:assert/strict");
const { call, column, eventually, panel, rows, scenario, sleep, visit } = require("./harness.cjs");

const server = Number(process.argv[3]);
const PAST = "2024-01-01T01:00:00Z";

/** @param {string} namespace @param {string} series @param {number} bytes */
const write = (namespace, series, bytes, time = PAST) =>
  call("Events/Write", { namespace, events: [{ series, time, id: "m", items: { text: "x".repeat(bytes) } }] });

/** @param {string} name */
const create = (name, events = {}) => call("Namespaces/Create", { name, events });

scenario("what is not measured is named, and measured on request", async (page) => {
  await create("wide");
  for (let number = 1; number <= 30; number++) await write("wide", `s${number}`, 1_000 * number);
  await visit(page, "keys", { namespace: "wide" });
  await page.getByText("Not measured yet: 1 slice of wide.").waitFor();
  await page.getByRole("button", { name: "Measure now" }).click();
  await column(
    page,
    "Widest keys",
    0,
    Array.from({ length: 25 }, (_, index) => `s${30 - index}`),
  );
  assert.equal((await rows(page, "Widest keys"))[0]?.[3], "29.3 KiB");
  const [[, , , reads, writes] = []] = await rows(page, "Hottest keys");
  assert(reads === "0.0" && Number(writes) > 0, `${reads}, ${writes}`);
});

scenario("a forecast stands beside the measured size, and is called one", async (page) => {
  await create("live");
  await write("live", "s", 10_240, new Date().toISOString());
  await call("Sizing/Sample", { namespace: "live" });
  await page.route("**/*Sizing/Get", async (route) => {
    const json = await (await route.fetch()).json();
    json.slices[0].histogram.widest[0].forecastBytes = "40960";
    await route.fulfill({ json });
  });
  await visit(page, "keys", { namespace: "live" });
  await column(page, "Widest keys", 3, ["10 KiBforecast: 40 KiB"]);
});

scenario("splits are filtered by series and ordered by size", async (page) => {
  for (const series of ["s2", "s30", "s9"]) await call("Splits/Start", { namespace: "wide", series });
  await eventually(async () => {
    const { splits } = await call("Splits/List", { namespace: "wide" });
    assert(splits.every((/** @type {{ published?: object }} */ split) => split.published));
  });
  await visit(page, "splits", { namespace: "wide" });
  await page.getByLabel("Order").selectOption("Largest first");
  await page.getByRole("button", { name: "Show" }).click();
  await column(page, "Wide buckets", 0, ["s30", "s9", "s2"]);
  await page.getByLabel("Series").fill("s9");
  await page.keyboard.press("Enter");
  await column(page, "Wide buckets", 0, ["s9"]);
  await page.getByRole("link", { name: "s9" }).click();
  await column(page, "Events", 1, ["m"]);
});

scenario("times are read as the page prints them, and what is wrong is said plainly", async (page) => {
  const show = (/** @type {Record<string, string>} */ query) =>
    visit(page, "events", { namespace: "wide", series: "s1", ...query });
  const times = ["2024-01-01 01:00 UTC", "2024-01-01 01:00:00.000000", "2024-01-01", PAST, "2024-01-01 2:00+01:00"];
  for (const start of times) {
    await show({ start, end: "2024-01-01 01:00:01 utc" });
    await column(page, "Events", 1, ["m"]);
    await show({ end: start });
    await page.getByText("No events match.").waitFor();
  }
  await show({ end: "00:00:05 UTC" });
  await column(page, "Events", 1, ["m"]);
  /** @type {[Record<string, string>, string][]} */
  const mistakes = [
    [{ start: "2026-02-30" }, "“From” is not a time."],
    [{ end: "UTC" }, "“Before” is not a time."],
    [{ item: "text" }, "“Equal to” is empty."],
    [{ value: "x" }, "“With item” is empty."],
    [{ series: "", item: "text", value: "x" }, "need a series."],
  ];
  for (const [query, message] of mistakes) {
    await show(query);
    await page.getByRole("alert").getByText(message).waitFor();
  }
});

scenario("a long name is shortened, one of spaces is visible, and both fit a phone", async (page) => {
  const [namespace, long] = ["n".repeat(64), `a${"b".repeat(998)}c`];
  await create(namespace, { retention: `${10_000 * 86_400}s` });
  for (const series of [long, "   "]) await write(namespace, series, 100);
  await call("Sizing/Sample", { namespace });
  await page.setViewportSize({ width: 320, height: 640 });
  await visit(page, "events", { namespace });
  await page.getByRole("link", { name: "␣␣␣" }).waitFor();
  assert.match(await page.getByTitle(long).innerText(), /^ab{58}…b{19}c$/);
  await page.getByTitle(long).click();
  await column(page, "Events", 1, ["m"]);
  assert.equal(await page.getByLabel("Series", { exact: true }).inputValue(), long);
  for (const view of ["events", "keys", "namespaces", "disk"]) {
    await visit(page, view, { namespace, series: long });
    await page.getByRole("heading", { level: 1, name: view === "namespaces" ? namespace : view }).waitFor();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 320, view);
  }
  await eventually(async () => {
    const usage = await rows(page, "Disk use");
    assert.match(usage[0]?.join() ?? "", /^wide,,~\d+ KiB,~.*,–$/);
    assert.match(usage.find(([name]) => name === namespace)?.[4] ?? "", /^~.*after 205\d-/);
  });
});

scenario("whoever is refused is named", async (page) => {
  await visit(page, "load");
  const events = Array.from({ length: 2 }, (_, id) => ({
    series: "s",
    time: PAST,
    id: `${id}`,
    payload: "A".repeat(400_000),
  }));
  const attempts = () =>
    Array.from({ length: 12 }, () => call("Events/Write", { namespace: "wide", events }).catch(() => {}));
  await eventually(async () => {
    await Promise.all(attempts());
    assert((await rows(page, "Waiting and refused")).some((row) => Number(row[7]) > 0));
  });
});

scenario("a server that was frozen leaves a gap in the charts", async (page) => {
  await visit(page, "latency");
  const line = page.locator("[aria-label='Requests over time'] path.first");
  await panel(page, "Methods").waitFor();
  await eventually(async () => assert.match((await line.getAttribute("d")) ?? "", /^M/));
  process.kill(server, "SIGSTOP");
  await sleep(5_000);
  process.kill(server, "SIGCONT");
  await eventually(async () => assert.match((await line.getAttribute("d")) ?? "", /^M.*M/));
});
