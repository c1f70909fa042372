// The page of a CQL proxy: the partitions that lead in one figure, and those that are blocked.

/** @import { Answers, BlockedPartition, Partition, View } from "../types.d.ts" */
import { call } from "../api.js";
import { bar } from "../charts.js";
import { h } from "../dom.js";
import { bytes, count, counted, latency, percent, rate } from "../format.js";
import { href } from "../route.js";
import { badge, code, heading, name, panel, prose, small, table, time } from "../ui.js";

const ROWS = 50;

/** @type {Map<string, [title: string, amount: (partition: Partition) => string | number | undefined]>} */
const ORDERS = new Map([
  ["reads", ["Reads", ({ reads }) => reads]],
  ["writes", ["Writes", ({ writes }) => writes]],
  ["bytes", ["Bytes", ({ bytes }) => bytes]],
  ["rows", ["Rows", ({ rows }) => rows]],
  ["time", ["Time", ({ seconds }) => seconds]],
  ["tombstones", ["Tombstone warnings", ({ tombstoneWarnings }) => tombstoneWarnings]],
  ["failures", ["Failures", ({ failures }) => failures]],
]);

/** @param {Partition} partition */
const tableOf = ({ keyspace, table }) => `${keyspace}.${table}`;

/** @param {Partition | BlockedPartition} partition */
const keyOf = ({ key = [] }) => key.map((text, index) => [index > 0 && " / ", name(text)]);

/** @param {Partition} partition */
const refusals = ({ blockedRequests, overloadedReads }) => [
  blockedRequests && [" ", badge(`${count(blockedRequests)} blocked`, "bad")],
  overloadedReads && [" ", badge(`${count(overloadedReads)} overloaded`, "warn")],
];

/** @param {string} chosen */
function orderLinks(chosen) {
  const links = [...ORDERS].map(([by, [title]]) =>
    h("a", { href: href("", { by }), id: `by-${by}`, "aria-current": by === chosen && "true" }, title),
  );
  return h("nav", { "aria-label": "Order" }, links);
}

/** @param {Partition[]} partitions @param {string} by */
function leaders(partitions, by) {
  const amount = (/** @type {Partition} */ partition) => Number(ORDERS.get(by)?.[1](partition) ?? 0);
  const most = Math.max(...partitions.map(amount), Number.MIN_VALUE);
  return table(
    partitions,
    [
      ["Key", "text", (partition) => [keyOf(partition), partition.isKeyCut && "…", refusals(partition)]],
      ["Table", "short", tableOf],
      ["", "plot", (partition) => bar(amount(partition) / most)],
      ["Reads/s", "number", ({ readsPerSecond }) => rate(readsPerSecond)],
      ["Writes/s", "number", ({ writesPerSecond }) => rate(writesPerSecond)],
      ["Reads", "number", ({ reads }) => count(reads)],
      ["Shared", "number", ({ sharedReads, reads = 0 }) => percent(sharedReads, reads)],
      ["Writes", "number", ({ writes }) => count(writes)],
      ["Rows", "number", ({ rows }) => count(rows)],
      ["Bytes", "number", (partition) => bytes(partition.bytes)],
      ["Time", "number", ({ seconds }) => latency(seconds)],
      ["Tombstones", "number", ({ tombstoneWarnings }) => count(tombstoneWarnings)],
      ["Failures", "number", ({ failures }) => count(failures)],
    ],
    "No partition has had any in the last minute.",
  );
}

/** @param {Answers["Proxy/Partitions"]} answer */
const missing = ({ failedPeers = [] }) =>
  failedPeers.map(({ address, problem }) => h("p", { class: "error" }, prose(`Without ${address}: ${problem}`)));

/** @param {Answers["Proxy/Partitions"]} answer */
function commands({ partitions = [] }) {
  const all = [...new Set(partitions.flatMap(({ advice }) => advice ?? []))].map((command) => small(code(command)));
  return all.length > 0 && h("p", {}, small("For wide partitions or tombstones, run:"), all);
}

/** @param {BlockedPartition[]} blocks */
const blocked = (blocks) =>
  table(
    blocks,
    [
      ["Key", "text", keyOf],
      ["Table", "text", ({ keyspace, table }) => name(`${keyspace}.${table}`)],
      ["Since", "short", ({ blockTime }) => time(blockTime)],
      ["Warning", "text", ({ warning = "" }) => prose(warning)],
    ],
    "No partition is blocked.",
  );

/** @type {View} */
export default {
  title: "Partitions",
  async render(parameters) {
    const by = [...ORDERS.keys()].find((order) => order === parameters.get("by")) ?? "reads";
    const [answer, { blocks = [] }] = await Promise.all([
      call("Proxy/Partitions", { order: `PARTITION_ORDER_${by.toUpperCase()}`, limit: ROWS }),
      call("Proxy/ListBlocks"),
    ]);
    const protection = answer.isWatchingOnly ? badge("only watching", "warn") : badge("protecting", "good");
    const scope = `The last minute, on ${counted(answer.proxies, "proxy", "proxies")}`;
    return [
      heading("Partitions", ["What your application asks most of the database. ", protection]),
      orderLinks(by),
      panel("Leading partitions", scope, missing(answer), leaders(answer.partitions ?? [], by), commands(answer)),
      panel("Blocked partitions", "Their requests never reach the database", blocked(blocks)),
    ];
  },
};
