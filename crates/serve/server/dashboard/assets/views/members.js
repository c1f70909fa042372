// The nodes of the cluster with their shares of the keys, and the counters of the one that answers.

/** @import { Member, NodeStats, View } from "../types.d.ts" */
import { call } from "../api.js";
import { bar } from "../charts.js";
import { h } from "../dom.js";
import { bytes, count, counted, figure, percent, word } from "../format.js";
import { badge, heading, name, panel, prose, table, tiles, time } from "../ui.js";

/** @type {Record<string, "good" | "bad">} */
const TONES = { serving: "good", late: "bad", outdated: "bad" };

/** @param {Member} member */
const weight = ({ weight = 0, routingWeight = 0 }) =>
  routingWeight === weight ? figure(weight) : `${figure(routingWeight)} of ${figure(weight)}`;

/** @param {Member[]} members */
function memberTable(members) {
  return table(
    members,
    [
      ["Address", "text", ({ address, isSelf }) => [name(address), isSelf && [" ", badge("this node")]]],
      ["State", "short", ({ state }) => badge(word(state), TONES[word(state)] ?? "warn")],
      ["Data centre", "text", ({ dataCentre }) => name(dataCentre ?? "–")],
      ["Started", "short", ({ startTime }) => time(startTime)],
      ["Weight", "number", weight],
      ["", "plot", ({ share = 0 }) => bar(share)],
      ["Share", "number", ({ share }) => percent(share)],
    ],
    "No node has a heartbeat.",
  );
}

/** @param {Member[]} members */
function failedCalls(members) {
  const calls = members.flatMap(({ address: from, cannotCall = [] }) => cannotCall.map((call) => ({ from, ...call })));
  const shown = table(
    calls,
    [
      ["Node", "text", ({ from }) => name(from)],
      ["Cannot call", "text", ({ address }) => name(address)],
      ["Cause", "text", ({ cause }) => h("span", { class: "error" }, prose(cause))],
    ],
    "",
  );
  return (
    calls.length > 0 && panel("Failing calls", "A node that cannot call another serves its requests itself", shown)
  );
}

/** @param {NodeStats} stats */
function counters(stats) {
  const [reads, lookups] = [stats.coalescableReads ?? 0, Number(stats.cacheHits ?? 0) + Number(stats.cacheMisses ?? 0)];
  return tiles([
    ["Coalesced", percent(stats.coalescedReads, reads), `of ${counted(reads, "read")}`],
    ["Forwarded to an owner", count(stats.forwarded), `${count(stats.servedForOwner)} served for an absent one`],
    ["Record cache hits", percent(stats.cacheHits, lookups), `of ${counted(lookups, "lookup")}`],
    ["Record cache size", bytes(stats.cacheBytes), counted(stats.cacheEntries, "entry", "entries")],
  ]);
}

/** @type {View} */
export default {
  title: "Members",
  async render() {
    const [{ members = [] }, stats] = await Promise.all([call("Cluster/Members"), call("Cluster/Stats")]);
    return [
      heading("Members", "The nodes that share this store. The counters are this node's, since it started."),
      counters(stats),
      failedCalls(members),
      panel("Nodes", "A share is of the keys of the node's data centre", memberTable(members)),
    ];
  },
};
