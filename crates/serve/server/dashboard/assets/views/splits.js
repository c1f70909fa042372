// Wide buckets: how far each split is, and the size of the rows beside that of their copy.

/** @import { Split, View } from "../types.d.ts" */
import { bar, legend } from "../charts.js";
import { h } from "../dom.js";
import { bytes, count, counted, figure, percent, word } from "../format.js";
import * as queries from "../queries.js";
import { badge, chooser, heading, namespaceLink, orError, pager, panel, seriesLink } from "../ui.js";
import { field, prose, select, small, table, time } from "../ui.js";

const LARGEST = 100;
const WORKING = ["splitting", "validating", "sealing", "unsealing"];
/** @type {Record<string, "good" | "warn" | "bad">} */
const TONES = { published: "good", sealed: "good", failed: "bad", paused: "warn", detected: "warn" };

/** @param {Split} split */
function state({ state, progress, reason, error, retryTime, published, freedBytes }) {
  const text = word(state);
  const label = badge(WORKING.includes(text) ? `${text} ${percent(progress)}` : text, TONES[text]);
  if (error) return [label, small(prose(error), retryTime && ["; next try at ", time(retryTime)])];
  if (freedBytes) return [label, small(`${bytes(freedBytes)} of rows given back`)];
  return [label, !published && reason && small(prose(reason))];
}

/** @param {Split} split */
function sizes({ published }) {
  if (!published) return "";
  const [before, after] = [Number(published.bytesBefore ?? 0), Number(published.bytesAfter ?? 0)];
  const most = Math.max(before, after);
  return h("div", { class: "stack" }, bar(before / most, "before"), bar(after / most));
}

/** @param {(published: NonNullable<Split["published"]>) => string} cell @returns {(split: Split) => string} */
const ifPublished = (cell) => (split) => (split.published ? cell(split.published) : "–");

/** @param {Split[]} splits */
export function splitTable(splits) {
  const ratio = ifPublished(({ bytesBefore, bytesAfter }) =>
    bytesAfter ? `${figure(Number(bytesBefore) / Number(bytesAfter))}×` : "–",
  );
  return table(
    splits,
    [
      ["Series", "text", (it) => seriesLink(it.namespace, it.series, { start: it.bucketStart, end: it.bucketEnd })],
      ["Namespace", "text", ({ namespace }) => namespaceLink(namespace)],
      ["Bucket", "short", ({ bucketStart }) => time(bucketStart)],
      ["State", "text", state],
      [
        legend([
          ["before", "Rows"],
          ["first", "Copy"],
        ]),
        "plot",
        sizes,
      ],
      ["Before", "number", ifPublished((it) => `${bytes(it.bytesBefore)}, ${counted(it.events, "row")}`)],
      ["After", "number", ifPublished((it) => `${bytes(it.bytesAfter)}, ${counted(it.blocks, "block")}`)],
      ["Ratio", "number", ratio],
    ],
    "No splits. A bucket is split once reads have seen more of it than its namespace's threshold.",
  );
}

/** @param {string} chosen @param {string} series */
async function largest(chosen, series) {
  const { splits, more } = await queries.largestSplits(chosen, series);
  const among = `The largest ${LARGEST} of ${more ? "the first " : ""}${count(splits.length)}.`;
  return [splitTable(splits.slice(0, LARGEST)), (more || splits.length > LARGEST) && small(among)];
}

/** @param {string} chosen @param {string} series @param {string} page */
async function list(chosen, series, page) {
  const { splits, shadow, next, more } = await queries.splits(chosen, series, page);
  return [
    splitTable(splits),
    pager(next, more && !next && "There are more. Choose a namespace to see all of its splits."),
    shadow?.compared &&
      small(
        `Shadow mode has compared ${counted(shadow.compared, "range")} on this node. Different: ${count(shadow.differences)}.`,
      ),
  ];
}

/** @type {View} */
export default {
  title: "Splits",
  async render(parameters) {
    const { namespace: chosen = "", series = "", order = "", page = "" } = Object.fromEntries(parameters);
    const [all, body] = await Promise.all([
      queries.eventNamespaces(),
      orError(order === "size" ? largest(chosen, series) : list(chosen, series, page)),
    ]);
    return [
      heading(
        "Splits",
        "A wide bucket is copied into compressed blocks, which reads then use. Its rows stay until it is sealed.",
      ),
      chooser(all, chosen),
      h(
        "form",
        { class: "card", autocomplete: "off" },
        h("input", { type: "hidden", name: "namespace", value: chosen }),
        field("Series", "series", series, "all"),
        select("Order", "order", order, { "": "By bucket", size: "Largest first" }),
        h("button", { id: "show", type: "submit" }, "Show"),
      ),
      panel("Wide buckets", "", body),
    ];
  },
};
