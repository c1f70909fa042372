// The partition sizes of each slice of a namespace, and what the tuner made of them.

/** @import { Decision, EventsSettings, Histogram, Slice } from "../types.d.ts" */
import { call } from "../api.js";
import { legend, sizeAxis, sizeScale, spread } from "../charts.js";
import { h } from "../dom.js";
import { bytes, count, counted, layout, time as timeText, word } from "../format.js";
import { badge, code, pager, panel, seriesLink, small, table, time } from "../ui.js";

const PAGE_SLICES = 20;

/** @param {"p50Bytes" | "p90Bytes" | "p99Bytes" | "maxBytes"} field @returns {(slice: Slice) => string} */
const size = (field) => (slice) =>
  slice.histogram ? (slice.histogram.extrapolated ? "~" : "") + bytes(slice.histogram[field]) : "–";

/** @param {Histogram} histogram */
function sampled({ sampledPartitions, estimatedPartitions, sampleTime }) {
  const title = `At ${timeText(sampleTime)} UTC. ${count(estimatedPartitions)} of them were estimated.`;
  return h("span", { title }, count(sampledPartitions));
}

/** @param {string} namespace @param {Slice[]} slices @param {Decision[]} decisions @param {number} target */
function sliceTable(namespace, slices, decisions, target) {
  const ends = slices.flatMap(({ histogram }) => [histogram?.p50Bytes, histogram?.maxBytes].map(Number));
  const scale = sizeScale([target / 5, target, ...ends]);
  const judged = new Set(decisions.map(({ sliceStart }) => sliceStart));
  return table(
    slices,
    [
      ["Slice", "short", ({ start }) => [time(start), judged.has(start) && [" ", badge("tuner", "good")]]],
      ["Bucket", "short", ({ bucket, lanes }) => layout(bucket, lanes)],
      [
        sizeAxis(scale),
        "plot",
        ({ histogram }) => (histogram ? spread(histogram, target, scale) : small("Not sampled")),
      ],
      ["p50", "number", size("p50Bytes")],
      ["p90", "number", size("p90Bytes")],
      ["p99", "number", size("p99Bytes")],
      ["Largest", "number", size("maxBytes")],
      ["Sampled", "number", ({ histogram }) => (histogram ? sampled(histogram) : "–")],
      [
        "Widest series",
        "text",
        ({ histogram }) => histogram?.widest?.slice(0, 1).map((it) => seriesLink(namespace, it.series)),
      ],
    ],
    "No slices. The first write makes one.",
  );
}

/** @param {Decision[]} decisions @param {string} mode */
function decisionTable(decisions, mode) {
  return table(
    decisions,
    [
      ["When", "short", (it) => time(it.time)],
      ["From the slice", "short", ({ sliceStart }) => time(sliceStart)],
      ["Bucket", "short", (it) => `${layout(it.previousBucket, it.previousLanes)} → ${layout(it.bucket, it.lanes)}`],
      ["p99 → expected", "short", (it) => `${bytes(it.p99Bytes)} → ${bytes(it.expectedP99Bytes)}`],
      ["Target", "short", (it) => bytes(it.targetPartitionBytes)],
      ["Left to the splitter", "short", ({ outliers }) => (outliers ? counted(outliers, "series", "series") : "–")],
      ["Outcome", "short", ({ applied }) => (applied ? badge("applied", "good") : badge("proposed", "warn"))],
    ],
    mode === "off"
      ? "The tuner is off."
      : "No decisions. The tuner acts when a slice's p99 partition leaves the target.",
  );
}

/** @param {string} namespace @param {EventsSettings} settings @param {string} before */
export async function sizing(namespace, settings, before) {
  const request = { namespace, limit: PAGE_SLICES + 1, before: before || undefined };
  const { slices = [], decisions = [] } = await call("Sizing/Get", request);
  const [shown, target] = [slices.slice(0, PAGE_SLICES), Number(settings.targetPartitionBytes)];
  const key = legend([
    ["target", `Target: ${bytes(target / 5)} to ${bytes(target)}`],
    ["first", "p50 to p90, to p99, to the largest"],
    ["second", "p99 over the target"],
  ]);
  const notes = [
    shown.some(({ histogram }) => histogram?.extrapolated) &&
      "~ marks a forecast: unfinished buckets count at the size that they are heading for. ",
    shown.some(({ histogram }) => !histogram) && [
      code(`unskew sizing ${namespace} --sample`),
      " samples the newest slices now.",
    ],
  ];
  const more = pager(slices.length > PAGE_SLICES ? shown.at(-1)?.start : undefined, notes.some(Boolean) && notes);
  return [
    panel("Partition sizes", key, sliceTable(namespace, shown, decisions, target), more),
    panel(
      "The tuner's decisions",
      "They change only slices that do not exist yet",
      decisionTable(decisions, word(settings.tuner?.mode)),
    ),
  ];
}
