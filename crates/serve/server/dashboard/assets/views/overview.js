// The first page: the top of each of the others.

/** @import { View } from "../types.d.ts" */
import { call } from "../api.js";
import { h } from "../dom.js";
import { count, counted } from "../format.js";
import * as queries from "../queries.js";
import { href } from "../route.js";
import { measure } from "../traffic.js";
import { code, empty, heading, orError, pair, panel, small, tiles } from "../ui.js";
import { hotTable, wideTable } from "./keys.js";
import { trafficCharts, trafficFigures } from "./latency.js";
import { splitTable } from "./splits.js";

const ROWS = 5;

/** @param {string} view @param {string} text */
const more = (view, text) => h("a", { href: href(view) }, text);

async function largestSplits() {
  const { splits, more } = await queries.largestSplits("", "", 1);
  return [splitTable(splits.slice(0, ROWS)), more && small(`Chosen from the first ${count(splits.length)}.`)];
}

/** @type {View} */
export default {
  title: "Overview",
  async render() {
    const [namespaces, { members = [] }, hot, wide, splits] = await Promise.all([
      queries.namespaces(),
      call("Cluster/Members"),
      orError(hotTable("", ROWS)),
      orError(wideTable("", ROWS)),
      orError(largestSplits()),
      measure(),
    ]);
    const serving = members.filter(({ state }) => state === "MEMBER_STATE_SERVING").length;
    const failing = members.filter(({ cannotCall }) => cannotCall).length;
    const self = members.find(({ isSelf }) => isSelf)?.address ?? "the node that answers";
    const first = empty("No namespace to show. ", code("unskew import"), " makes one from a file.");
    return [
      heading("Overview", `Requests are those of ${self}. Keys and splits are the whole cluster's.`),
      tiles([
        ...trafficFigures(),
        [
          "Members",
          count(members.length),
          `${count(serving)} serving${failing ? `, ${count(failing)} cannot call others` : ""}`,
        ],
        [
          "Namespaces",
          count(namespaces.length),
          `${counted(namespaces.filter(({ events }) => events).length, "holds", "hold")} events`,
        ],
      ]),
      trafficCharts(""),
      namespaces.length === 0
        ? panel("Namespaces", "", first)
        : [
            pair(panel("Hottest keys", more("keys", "More"), hot), panel("Widest keys", more("keys", "More"), wide)),
            panel("Splits", more("splits", "All splits"), splits),
          ],
    ];
  },
};
