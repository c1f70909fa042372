// Uses the server on the given loopback port through node-redis, with its default settings.

const assert = require("node:assert/strict");
const { createClient } = require("redis");

async function collect(pages) {
  const all = [];
  for await (const page of pages) all.push(...page);
  return all.sort();
}

async function main() {
  const client = await createClient({ url: `redis://127.0.0.1:${process.argv[2]}` }).connect();
  assert.equal(await client.set("text", "héllo"), "OK");
  assert.equal(await client.get("text"), "héllo");
  assert.equal(await client.get("absent"), null);

  const members = Array.from({ length: 300 }, (_, number) => `m${number}`).sort();
  const added = await Promise.all(members.map((member) => client.sAdd("many", member)));
  assert.deepEqual(added, Array(300).fill(1));
  assert.deepEqual([...(await client.sMembers("many"))].sort(), members);
  assert.deepEqual(await collect(client.sScanIterator("many")), members);

  assert.deepEqual(await client.multi().incr("counter").sCard("many").exec(), [1, 300]);
  assert.deepEqual(await collect(client.scanIterator({ COUNT: 1 })), ["counter", "many", "text"]);
  await assert.rejects(client.get("many"), /WRONGTYPE/);
  await client.close();
  console.log("ok");
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
