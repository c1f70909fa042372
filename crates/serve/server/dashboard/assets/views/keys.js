// The keys that are read and written most, and the series with the largest partitions.

/** @import { HotKey, View } from "../types.d.ts" */
import { bar } from "../charts.js";
import { h } from "../dom.js";
import { bytes, counted, rate, time, word } from "../format.js";
import { MAX_NAMESPACES, WIDEST_OF_SLICES, heat, hottest, namespaces, widest } from "../queries.js";
import { badge, chooser, heading, name, namespaceLink, orError, pair, panel, seriesLink, small, table } from "../ui.js";

const ROWS = 25;

/** @param {boolean} skipped */
const limitNote = (skipped) =>
  skipped && small(`Only the first ${MAX_NAMESPACES} namespaces were asked. Choose one to see it.`);

/** @param {HotKey} hot @param {boolean} browsable */
function hotKey({ kind, namespace, group, key = "", widened }, browsable) {
  const text = word(kind) === "series" && browsable ? seriesLink(namespace, key) : name(key);
  return [group && [name(group), " / "], text, widened && [" ", badge("twice the owners", "warn")]];
}

/** @param {string} chosen @param {number} limit */
export async function hotTable(chosen, limit) {
  const [{ keys, skipped }, all] = await Promise.all([hottest(chosen, limit), namespaces()]);
  const browsable = new Set(all.filter(({ events }) => events).map(({ name }) => name));
  const most = Math.max(...keys.map(heat));
  const shown = table(
    keys,
    [
      ["Key", "text", (key) => hotKey(key, browsable.has(key.namespace))],
      ["Namespace", "text", ({ namespace }) => namespaceLink(namespace)],
      ["", "plot", (key) => bar(heat(key) / most)],
      ["Reads/s", "number", ({ readsPerSecond }) => rate(readsPerSecond)],
      ["Writes/s", "number", ({ writesPerSecond }) => rate(writesPerSecond)],
    ],
    "Nothing is being read or written.",
  );
  return [shown, limitNote(skipped)];
}

/** @param {{ bytes: number, estimated?: boolean, forecastBytes?: string, sampleTime?: string }} key */
const size = (key) => [
  h(
    "span",
    { title: `Measured at ${time(key.sampleTime)} UTC` },
    `${key.estimated ? "about " : ""}${bytes(key.bytes)}`,
  ),
  key.forecastBytes && small(`forecast: ${bytes(key.forecastBytes)}`),
];

/** @param {string} chosen @param {{ namespace: string, unmeasured: unknown[] }[]} unmeasured */
function offer(chosen, unmeasured) {
  const counts = unmeasured.map(
    ({ namespace, unmeasured }) => `${counted(unmeasured.length, "slice")} of ${namespace}`,
  );
  const note = counts.length ? `Not measured yet: ${counts.join(", ")}.` : "Sizes are as of each slice's last sample.";
  return h(
    "form",
    { id: "measure", class: "pager", "data-namespace": chosen },
    h("span", {}, note),
    h("button", { id: "measure-now" }, "Measure now"),
  );
}

/** @param {string} chosen @param {number} limit */
export async function wideTable(chosen, limit) {
  const { keys, skipped, unmeasured, hasSlices } = await widest(chosen, limit);
  const most = keys[0]?.bytes ?? 0;
  const shown = table(
    keys,
    [
      ["Series", "text", ({ namespace, series }) => seriesLink(namespace, series)],
      ["Namespace", "text", ({ namespace }) => namespaceLink(namespace)],
      ["", "plot", (key) => bar(key.bytes / most, key.bytes > key.target ? "second" : "first")],
      ["Partition", "number", size],
    ],
    "No slice of events has been sampled yet.",
  );
  return [shown, hasSlices && offer(chosen, unmeasured), limitNote(skipped)];
}

/** @type {View} */
export default {
  title: "Keys",
  async render(parameters) {
    const chosen = parameters.get("namespace") ?? "";
    const [all, hot, wide] = await Promise.all([
      namespaces(),
      orError(hotTable(chosen, ROWS)),
      orError(wideTable(chosen, ROWS)),
    ]);
    return [
      heading("Keys", "The two kinds of skew: keys that are used most, and series that hold most."),
      chooser(all, chosen),
      pair(
        panel("Hottest keys", "Over the last 5 s or so", hot),
        panel("Widest keys", `In the newest ${WIDEST_OF_SLICES} slices. Amber is over the target`, wide),
      ),
    ];
  },
};
