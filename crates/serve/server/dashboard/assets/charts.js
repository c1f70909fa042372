// Charts in SVG. Positions are percentages in attributes, so they follow the window's width and need no inline style.

/** @import { Histogram } from "./types.d.ts" */
import { h, svg } from "./dom.js";
import * as format from "./format.js";

/** @typedef {"first" | "second" | "before" | "target"} Ink */

/** @param {number} share */
const at = (share) => `${(100 * Math.min(Math.max(share || 0, 0), 1)).toFixed(2)}%`;

/** @param {[Ink, string][]} entries */
export const legend = (entries) =>
  h(
    "span",
    { class: "legend" },
    entries.map(([ink, text]) => h("span", { class: ink }, text)),
  );

/** A bar beside the figure that it shows. @param {number} share @param {Ink} ink */
export function bar(share, ink = "first") {
  const shape = { height: 6, rx: 3 };
  const track = svg("rect", { class: "track", width: "100%", ...shape });
  const filled = svg("rect", { class: `fill ${ink}`, width: at(share && Math.max(share, 0.01)), ...shape });
  return svg("svg", { height: 6, "aria-hidden": "true" }, track, filled);
}

/** A logarithmic scale that holds these sizes, with at most five ticks. @param {number[]} sizes */
export function sizeScale(sizes) {
  const powers = sizes.filter((size) => size > 0).map(Math.log2);
  const [low, high] = [Math.min(...powers) - 1, Math.max(...powers) + 0.7];
  const step = Math.ceil((high - low) / 5);
  const ticks = [];
  for (let power = Math.ceil(low + 0.5); power < high - 0.4; power += step) ticks.push(2 ** Math.max(power, 0));
  return { ticks, place: (/** @type {number} */ size) => (Math.log2(Math.max(size, 1)) - low) / (high - low) };
}

/** @typedef {ReturnType<typeof sizeScale>} SizeScale */

/** @param {SizeScale} scale */
export function sizeAxis({ ticks, place }) {
  const labels = ticks.map((size) =>
    svg("text", { x: at(place(size)), y: 12, "text-anchor": "middle" }, format.bytes(size)),
  );
  return svg("svg", { class: "spread", height: 16, role: "img", "aria-label": "Distribution" }, labels);
}

/**
 * One slice's partitions, as a bar that is thick from p50 to p90, thinner to p99, and a line to the largest. Behind it
 * is the band that the tuner keeps p99 in.
 * @param {Histogram} histogram @param {number} target @param {SizeScale} scale
 */
export function spread(histogram, target, { ticks, place }) {
  const { p50Bytes, p90Bytes, p99Bytes, maxBytes } = histogram;
  const [p50 = 0, p90 = 0, p99 = 0, max = 0] = [p50Bytes, p90Bytes, p99Bytes, maxBytes].map((size) =>
    Number(size ?? 0),
  );
  const ink = p99 > target ? "second" : "first";
  /** @type {(from: number, to: number, height: number, ink: Ink) => SVGElement} */
  const span = (from, to, height, ink) => {
    const width = at(Math.max(place(to) - place(from), 0.006));
    return svg("rect", { class: `fill ${ink}`, x: at(place(from)), width, y: 15 - height / 2, height, rx: 2 });
  };
  return svg(
    "svg",
    { class: "spread", height: 30, "aria-hidden": "true" },
    span(target / 5, target, 30, "target"),
    ticks.map((size) => svg("line", { class: "grid", x1: at(place(size)), x2: at(place(size)), y2: 30 })),
    [span(p99, max, 2, ink), span(p90, p99, 8, ink), span(p50, p90, 16, ink)],
    svg("circle", { class: `fill ${ink}`, cx: at(place(max)), cy: 15, r: 3 }),
  );
}

/** The least of 1, 2, 4, 10, 20, ... that holds `value`. @param {number} value */
function roundUp(value) {
  const decade = 10 ** Math.floor(Math.log10(value || 1));
  return decade * ([1, 2, 4].find((factor) => factor * decade >= value) ?? 10);
}

/** @typedef {{ age: number, value: number | undefined }} Point `age` is in seconds. No value is a gap in the line. */

/**
 * Lines over the last `seconds`.
 * @param {string} label @param {[Ink, Point[]][]} series @param {number} seconds @param {(value: number) => string} show
 */
export function lines(label, series, seconds, show) {
  const top = roundUp(Math.max(0, ...series.flatMap(([, points]) => points.map(({ value }) => value ?? 0))));
  const paths = series.map(([ink, points]) => {
    const steps = points.map(({ age, value }, index) => {
      if (value === undefined) return "";
      const to = `${(1 - age / seconds).toFixed(4)} ${(1 - value / top).toFixed(4)}`;
      return points[index - 1]?.value === undefined ? `M${to}h0` : `L${to}`;
    });
    return svg("path", { class: `stroke ${ink}`, d: steps.join("") });
  });
  const levels = [0, 0.5, 1].map((share) => [
    svg("line", { class: "grid", x2: "100%", y1: at(share), y2: at(share) }),
    svg("text", { x: -8, y: at(share), dy: 4, "text-anchor": "end" }, show(top * (1 - share))),
  ]);
  const moments = ["start", "middle", "end"].map((anchor, index) => {
    const text = index === 2 ? "now" : `${seconds * (1 - index / 2)} s ago`;
    return svg("text", { x: at(index / 2), y: "100%", dy: 18, "text-anchor": anchor }, text);
  });
  const plot = svg("svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" }, paths);
  return h(
    "div",
    { class: "chart" },
    svg("svg", { height: 140, role: "img", "aria-label": label }, levels, moments, plot),
  );
}
