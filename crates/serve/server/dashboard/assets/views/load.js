// Who is at this node's gate: whose queries run, whose wait, and whose requests are refused.

/** @import { View } from "../types.d.ts" */
import { metricsText } from "../api.js";
import { bytes, count } from "../format.js";
import { loads } from "../metrics.js";
import { badge, heading, name, panel, table } from "../ui.js";

/** The refusals that each row had when this tab first looked. @type {Map<string, number> | undefined} */
let refusedAtFirst;

/** @type {View} */
export default {
  title: "Load",
  async render() {
    const all = loads(await metricsText());
    const first = (refusedAtFirst ??= new Map([...all].map(([key, { refused }]) => [key, refused])));
    const rows = [...all].map(([key, load]) => ({
      ...load,
      lately: Math.max(load.refused - (first.get(key) ?? 0), 0),
    }));
    rows.sort((a, b) => b.lately - a.lately || b.waiting - a.waiting || b.running - a.running || b.refused - a.refused);
    const shown = table(
      rows.filter((row) => row.requests + row.running + row.waiting + row.refused > 0),
      [
        ["Namespace", "text", ({ namespace }) => (namespace ? name(namespace) : "–")],
        ["Work", "short", ({ work }) => work.replace("_", " ")],
        ["Requests", "number", ({ requests }) => count(requests)],
        ["At the store", "number", ({ running }) => count(running)],
        ["Waiting", "number", ({ waiting }) => (waiting ? badge(count(waiting), "warn") : "0")],
        ["Memory", "number", (load) => bytes(load.bytes)],
        ["Refused", "number", ({ refused }) => count(refused)],
        ["Since this page opened", "number", ({ lately }) => (lately ? badge(count(lately), "bad") : "0")],
      ],
      "Nobody is waiting, and nobody has been refused.",
    );
    return [
      heading(
        "Load",
        "The work in flight on the node that answers, and the requests that it has refused for the load.",
      ),
      panel("Waiting and refused", "“At the store” is the cost of the queries there", shown),
    ];
  },
};
