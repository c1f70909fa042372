// The list of namespaces, and one namespace's settings.

/** @import { Child, Namespace, View } from "../types.d.ts" */
import { call } from "../api.js";
import { h } from "../dom.js";
import { bytes, count, duration, layout, word } from "../format.js";
import { href } from "../route.js";
import { badge, code, facts, heading, name, namespaceLink, orError, panel, table, time } from "../ui.js";
import { sizing } from "./sizing.js";

/** @param {Namespace} namespace */
const kind = (namespace) => ["events", "records", "sets", "feeds"].find((kind) => kind in namespace) ?? "unknown";

/** The most telling come first. @param {Namespace} namespace @returns {[string, string][]} */
function settings({ events, records, sets, feeds }) {
  /** @type {Record<string, string>} */
  const all = {
    ...(events && {
      Slice: duration(events.slice),
      Bucket: layout(events.bucket, events.lanes),
      Retention: parseFloat(events.retention ?? "0") ? duration(events.retention) : "for ever",
      Splitting: `${word(events.split?.mode)}, at ${bytes(events.split?.thresholdBytes)}`,
      "Target partition": bytes(events.targetPartitionBytes),
      Tuner: word(events.tuner?.mode),
    }),
    ...(records && {
      Owners: count(records.owners),
      TTL: duration(records.ttl),
      "TTL classes": count(records.ttlClasses?.length),
    }),
    ...(sets && { Sequences: count(sets.sequences), "Dictionary partitions": count(sets.dictionaryPartitions) }),
    ...(feeds && {
      "Timeline length": count(feeds.timelineLength),
      "Lossy after follows": count(feeds.lossyAfterFollows),
      "Merge after followers": count(feeds.mergeAfterFollowers),
    }),
  };
  return Object.entries(all);
}

async function list() {
  const { namespaces = [] } = await call("Namespaces/List");
  const shown = table(
    namespaces,
    [
      ["Name", "text", ({ name }) => namespaceLink(name)],
      ["Kind", "short", (namespace) => badge(kind(namespace))],
      ["Settings", "text", (namespace) => facts(settings(namespace).slice(0, 4), "items")],
      ["Created", "number", ({ createTime }) => time(createTime)],
    ],
    ["No namespace to show. ", code("unskew namespace create NAME"), " makes one."],
  );
  return [
    heading("Namespaces", "Open a namespace of events for its partition sizes and the tuner's decisions."),
    panel("All namespaces", "", shown),
  ];
}

/** @param {string} chosen @param {string} page @returns {Promise<Child>} */
async function one(chosen, page) {
  const namespace = await call("Namespaces/Get", { name: chosen });
  const { events, blockedSeries } = namespace;
  const views = [
    ["keys", "Keys"],
    ...(events
      ? [
          ["splits", "Splits"],
          ["events", "Browse events"],
        ]
      : []),
  ];
  const links = views.map(([view = "", text]) => h("a", { href: href(view, { namespace: chosen }) }, text));
  const blocked = blockedSeries?.map((series) => h("li", {}, name(series)));
  return [
    heading(name(chosen), [`A namespace of ${kind(namespace)}, created `, time(namespace.createTime), " UTC."]),
    panel("Settings", h("span", { class: "legend" }, links), facts(settings(namespace))),
    blocked && panel("Blocked series", "Their reads and writes are refused", h("ul", { class: "names" }, blocked)),
    events && (await orError(sizing(chosen, events, page))),
  ];
}

/** @type {View} */
export default {
  title: "Namespaces",
  render(parameters) {
    const chosen = parameters.get("namespace");
    return chosen ? orError(one(chosen, parameters.get("page") ?? "")) : list();
  },
};
