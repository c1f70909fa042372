// The page of a proxy, on which `<b>lobby` is read most and is blocked, and `queue` has tombstones.

const { column, panel, scenario, visit } = require("./harness.cjs");

scenario("the partitions are listed in the order that is chosen", async (page) => {
  await visit(page, "");
  await column(page, "Leading partitions", 0, ["<b>lobby / 7", "queue / 7"]);
  await page.getByRole("link", { name: "Tombstone warnings" }).click();
  await column(page, "Leading partitions", 0, ["queue / 7"]);
  await panel(page, "Leading partitions").getByText("unskew inspect cql://").waitFor();
});

scenario("a block is listed, and a server's views are not", async (page) => {
  await visit(page, "");
  await column(page, "Blocked partitions", 0, ["<b>lobby / 7"]);
  await visit(page, "members");
  await page.getByText("There is no such page.").waitFor();
});
