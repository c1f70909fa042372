// Three nodes on Cassandra, over TLS. The last has another peer token, and the second has served a hot write.

const assert = require("node:assert/strict");
const { eventually, origin, rows, scenario, signIn, visit } = require("./harness.cjs");

const [token = "", stranger = ""] = process.argv.slice(3);
const REFUSALS = /status of 401/;

scenario(
  "every member is listed, and so are the calls that fail",
  async (page) => {
    assert.match(origin, /^https:/);
    await visit(page, "members");
    await signIn(page, token);
    await eventually(async () => {
      const calls = await rows(page, "Failing calls");
      assert.equal((await rows(page, "Nodes")).length, 3);
      assert.equal(calls.length, 4);
      assert(calls.every((call) => call.includes(stranger) && call[2]?.includes("peer token")));
    });
    await visit(page, "");
    await page.getByText("3 serving, 3 cannot call others").waitFor();
  },
  REFUSALS,
);

scenario(
  "the keys and the disk are the whole cluster's",
  async (page) => {
    await visit(page, "keys");
    await signIn(page, token);
    await eventually(async () => {
      assert((await rows(page, "Hottest keys")).some(([key, , , , writes]) => key === "hot" && Number(writes) > 0));
    });
    await visit(page, "disk");
    await page.getByText(/the database's files.*from 1 of 1 nodes/).waitFor();
  },
  REFUSALS,
);
