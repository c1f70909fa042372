// Each view against `unskew demo --keep --events 10000`, compared with what the API says.

const assert = require("node:assert/strict");
const { call, column, eventually, origin, panel, rows, scenario, visit } = require("./harness.cjs");

/** Checks a size that is shown to three digits. @param {string | undefined} shown @param {string} bytes */
function sameSize(shown = "", bytes) {
  const [, number = "", unit = ""] = /^~?([\d.,]+) (\w+)/.exec(shown) ?? [];
  const ratio = (Number(number.replace(",", "")) * 1024 ** ["B", "KiB", "MiB"].indexOf(unit)) / Number(bytes);
  assert(Math.abs(ratio - 1) < 0.006, `${shown} is not ${bytes} bytes`);
}

scenario("a namespace shows each slice's histogram and the tuner's decision", async (page) => {
  await visit(page, "namespaces");
  await column(page, "All namespaces", 0, ["likes", "profiles", "requests", "sensors"]);
  await column(page, "All namespaces", 1, ["sets", "records", "events", "events"]);
  await page.getByRole("link", { name: "sensors" }).click();
  await eventually(async () => {
    const [{ slices, decisions }, shown] = [
      await call("Sizing/Get", { namespace: "sensors" }),
      await rows(page, "Partition sizes"),
    ];
    assert.equal(shown.length, slices.length);
    const [{ start, histogram }, oldest = []] = [slices.at(-1), shown.at(-1)];
    assert.deepEqual([oldest[0], oldest[1], oldest[8]], [start.slice(0, 10), "1d", "sensor-1"]);
    ["p50", "p90", "p99", "max"].forEach((name, index) => sameSize(oldest[3 + index], histogram[`${name}Bytes`]));
    const [first, decision = []] = [decisions.at(-1), (await rows(page, "The tuner's decisions")).at(-1)];
    assert.deepEqual([decision[2], decision[6]], [`1d → ${parseInt(first.bucket) / 3600}h`, "applied"]);
    sameSize(decision[3], first.p99Bytes);
  });
  // The slice that set the tuner off is drawn as over the target.
  const over = panel(page, "Partition sizes").locator("tr", { has: page.locator("rect.second") });
  assert.match(await over.last().innerText(), /tuner/);
});

scenario("a split shows its size before and after, and leads to its events", async (page) => {
  const { published } = (await call("Splits/List")).splits[0];
  await visit(page, "splits");
  const [split = []] = await rows(page, "Wide buckets");
  assert.deepEqual(split.slice(0, 4), ["customer-1", "requests", "2023-11-19", "published"]);
  sameSize(split[5], published.bytesBefore);
  sameSize(split[6], published.bytesAfter);
  assert.match(split.join(), new RegExp(`10,000 rows.* ${published.blocks} blocks`));
  await page.getByRole("link", { name: "customer-1" }).click();
  await page.getByText(/50 events, from 0 rows and \d blocks?/).waitFor();
});

scenario("the hottest and the widest keys, of all namespaces and of one", async (page) => {
  await visit(page, "keys");
  await eventually(async () => {
    const hottest = (await rows(page, "Hottest keys")).slice(0, 8).map(([key, namespace]) => `${namespace}/${key}`);
    for (const key of ["requests/customer-1", "profiles/user-1", "likes/post-1"]) assert(hottest.includes(key), key);
  });
  const [widest = []] = await rows(page, "Widest keys");
  assert.equal(widest[0], "customer-1");
  sameSize(widest[3], (await call("Sizing/Get", { namespace: "requests" })).slices[0].histogram.maxBytes);
  await page.getByRole("navigation", { name: "Namespace" }).getByRole("link", { name: "sensors" }).click();
  await eventually(async () => {
    const both = [...(await rows(page, "Hottest keys")), ...(await rows(page, "Widest keys"))];
    assert.deepEqual(new Set(both.map((row) => row[1])), new Set(["sensors"]));
  });
});

scenario("members show their shares, and the counters of this node move", async (page) => {
  const address = new URL(origin).host;
  await visit(page, "members");
  await column(page, "Nodes", 0, [`${address} this node`]);
  await column(page, "Nodes", 6, ["100%"]);
  const reads = async () => Number((await page.getByText(/^of [\d,]+ reads$/).innerText()).replace(/\D/g, ""));
  const first = await reads();
  assert(first > 0 && first <= Number((await call("Cluster/Stats")).coalescableReads));
  await eventually(async () => assert((await reads()) > first));
});

scenario("the overview draws the live traffic, and a poll leaves the focus where it is", async (page) => {
  await visit(page, "");
  await page.getByRole("link", { name: "All splits" }).focus();
  await page.locator("[aria-label='Latency over time'] path.second[d*=L]").waitFor({ state: "attached" });
  const [rate = "", median = ""] = await page.locator(".tiles strong").allInnerTexts();
  assert(Number(rate) > 0 && /^[\d.]+ m?s$/.test(median), `${rate}, ${median}`);
  await page.keyboard.press("Enter");
  await column(page, "Wide buckets", 0, ["customer-1"]);
});

scenario("every view fits a narrow, dark window", async (page) => {
  await page.setViewportSize({ width: 360, height: 640 });
  await page.emulateMedia({ colorScheme: "dark" });
  for (const view of ["", "namespaces", "splits", "keys", "disk", "members", "latency", "load", "events"]) {
    await visit(page, view, { namespace: "sensors", series: "sensor-1" });
    await page
      .getByRole("heading", { level: 1, name: view === "namespaces" ? "sensors" : view || "Overview" })
      .waitFor();
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, view);
    const hidden = await page
      .locator(".scroll")
      .evaluateAll((all) => all.filter((it) => it.scrollWidth > it.clientWidth));
    assert.deepEqual(hidden, [], view);
  }
  assert.match(await page.evaluate(() => getComputedStyle(document.body).backgroundColor), /^rgb\(\d\d, \d\d, \d\d\)$/);
});
