// Live latency, rates and errors of the node that answers.

/** @import { View } from "../types.d.ts" */
/** @import { Tally } from "../metrics.js" */
import { bar, legend, lines } from "../charts.js";
import { h } from "../dom.js";
import { count, figure, latency, percent, rate } from "../format.js";
import { failures, quantile, requests } from "../metrics.js";
import { href } from "../route.js";
import { HISTORY_SECONDS, RECENT_SECONDS, history, lately, measure } from "../traffic.js";
import { badge, empty, heading, name, pair, panel, table, tiles } from "../ui.js";

const MEASURING = "Measuring…";

/** @returns {[string, string, string][]} */
export function trafficFigures() {
  const { seconds, all } = lately();
  const note = seconds ? `over ${count(Math.min(seconds, RECENT_SECONDS))} s` : MEASURING;
  return [
    ["Requests a second", seconds ? rate(requests(all) / seconds) : "–", note],
    ["Median latency", latency(quantile(all, 0.5)), note],
    ["p99 latency", latency(quantile(all, 0.99)), note],
    ["Errors", percent(failures(all), requests(all)), note],
  ];
}

/** @param {string} method One method, or empty for all. */
export function trafficCharts(method) {
  const percentile = (/** @type {number} */ share) => history(method, (tally) => quantile(tally, share));
  const perSecond = (/** @type {typeof requests} */ of) => history(method, (tally, seconds) => of(tally) / seconds);
  const [p50, p99, all, failed] = [percentile(0.5), percentile(0.99), perSecond(requests), perSecond(failures)];
  const span =
    [HISTORY_SECONDS / 4, HISTORY_SECONDS / 2].find((seconds) => (all[0]?.age ?? 0) <= seconds) ?? HISTORY_SECONDS;
  const waiting = all.length === 0 && empty(MEASURING);
  const idle = p50.every(({ value }) => value === undefined) && empty("No requests, apart from the dashboard's own.");
  return pair(
    panel(
      "Latency",
      legend([
        ["first", "p50"],
        ["second", "p99"],
      ]),
      waiting ||
        idle ||
        lines(
          "Latency over time",
          [
            ["second", p99],
            ["first", p50],
          ],
          span,
          latency,
        ),
    ),
    panel(
      "Requests a second",
      legend([
        ["first", "all"],
        ["second", "errors"],
      ]),
      waiting ||
        lines(
          "Requests over time",
          [
            ["second", failed],
            ["first", all],
          ],
          span,
          figure,
        ),
    ),
  );
}

/** @param {Tally} tally */
const errors = ({ errors }) =>
  [...errors].filter(([, times]) => times > 0).map(([code, times]) => [badge(`${count(times)} ${code}`, "warn"), " "]);

function methodTable() {
  const { seconds, methods, all } = lately();
  return table(
    [...methods].sort(([a], [b]) => a.localeCompare(b)),
    [
      ["Method", "short", ([method]) => h("a", { id: method, href: href("latency", { method }) }, method)],
      ["Share", "plot", ([, tally]) => bar(requests(tally) / requests(all))],
      ["Requests/s", "number", ([, tally]) => rate(requests(tally) / seconds)],
      ["p50", "number", ([, tally]) => latency(quantile(tally, 0.5))],
      ["p90", "number", ([, tally]) => latency(quantile(tally, 0.9))],
      ["p99", "number", ([, tally]) => latency(quantile(tally, 0.99))],
      ["Errors", "text", ([, tally]) => (failures(tally) ? errors(tally) : "–")],
    ],
    seconds ? `No requests in the last ${RECENT_SECONDS} s, apart from the dashboard's own.` : MEASURING,
  );
}

/** @type {View} */
export default {
  title: "Latency",
  async render(parameters) {
    const method = parameters.get("method") ?? "";
    await measure();
    const chosen = ["The charts show only ", name(method), ". ", h("a", { href: href("latency") }, "Show all methods")];
    return [
      heading("Latency", "Measured inside the node that answers, while this page or the overview is open."),
      tiles(trafficFigures()),
      method && h("p", {}, chosen),
      trafficCharts(method),
      panel("Methods", `The last ${RECENT_SECONDS} s`, methodTable()),
    ];
  },
};
