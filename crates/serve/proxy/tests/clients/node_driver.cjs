// Works through a proxy with the Node.js driver, and prints the hosts that are up.
// For each line of input it does so again.
// Arguments: HOST PORT KEYSPACE, and for TLS and a login also CA_FILE USER PASSWORD_FILE.

const assert = require("node:assert/strict");
const { readFileSync } = require("node:fs");
const { createInterface } = require("node:readline");
const { Client, policies, types } = require("cassandra-driver");

const [host, port, keyspace, ca, username, password] = process.argv.slice(2);
const secrets = ca && {
  sslOptions: { ca: readFileSync(ca), rejectUnauthorized: true },
  credentials: { username, password: readFileSync(password, "utf8").trim() },
};
const client = new Client({
  contactPoints: [host],
  protocolOptions: { port: Number(port), maxSchemaAgreementWaitSeconds: 60 },
  localDataCenter: "datacenter1",
  keyspace,
  queryOptions: { consistency: types.consistencies.quorum },
  socketOptions: { connectTimeout: 60_000, readTimeout: 60_000 },
  policies: { reconnection: new policies.reconnection.ConstantReconnectionPolicy(1000) },
  rePrepareOnUp: false,
  ...secrets,
});

async function work() {
  const numbers = [...Array(25).keys()];
  const query = "INSERT INTO m (room, id, body) VALUES (?, ?, ?)";
  await client.batch(
    numbers.map((id) => ({ query, params: ["node", id, "x".repeat(id)] })),
    { prepare: true },
  );
  const ids = [];
  for await (const row of await client.execute("SELECT id FROM m WHERE room = ?", ["node"], { fetchSize: 10 })) {
    ids.push(row.id);
  }
  assert.deepEqual(ids, numbers);

  const select = "SELECT body FROM m WHERE room = ? AND id = ?";
  const reads = await Promise.all(numbers.map((id) => client.execute(select, ["node", id], { prepare: true })));
  assert.deepEqual(
    reads.map((read) => read.first().body.length),
    numbers,
  );
  for (const applied of [true, false]) {
    const claim = await client.execute("INSERT INTO m (room, id) VALUES ('node', 100) IF NOT EXISTS");
    assert.equal(claim.wasApplied(), applied);
  }

  assert.ok((await client.execute("CREATE TABLE node (k int PRIMARY KEY)")).info.isSchemaInAgreement);
  await client.execute("INSERT INTO node (k) VALUES (?)", [1], { prepare: true });
}

async function writeAndRead(body) {
  for (let number = 0; number < 12; number++) {
    const room = `node again ${number}`;
    await client.execute("INSERT INTO m (room, id, body) VALUES (?, 0, ?)", [room, body], { prepare: true });
    const read = await client.execute("SELECT body AS node FROM m WHERE room = ?", [room], { prepare: true });
    assert.equal(read.first().node, body);
  }
  const hosts = client.hosts.values().filter((known) => known.isUp());
  console.log(...hosts.map((known) => known.address).sort());
}

async function main() {
  await work();
  await writeAndRead("first");
  for await (const line of createInterface({ input: process.stdin })) {
    await writeAndRead(line).catch((error) => {
      assert.ok(!(error instanceof assert.AssertionError), error);
      console.log(`failed: ${JSON.stringify(error.message)}`);
    });
  }
}

main().finally(() => client.shutdown());
