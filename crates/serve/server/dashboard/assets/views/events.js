// The browser of events: a namespace's series, and one series page by page. It is not polled.

/** @import { Event, View } from "../types.d.ts" */
import { ApiError, call } from "../api.js";
import { h } from "../dom.js";
import { bytes, counted } from "../format.js";
import { eventNamespaces } from "../queries.js";
import { timestamp } from "../times.js";
import { chooser, empty, facts, field, heading, name, orError, pager, panel, prose, select } from "../ui.js";
import { seriesLink, table } from "../ui.js";

const PAGE_EVENTS = 50;
const PAGE_SERIES = 200;
/** A longer value is folded. */
const SHORT_VALUE = 200;

/** @typedef {Partial<Record<string, string>>} Query The link's parameters, which are the form's fields and `page`. */

/** @param {Query} query */
function form(query) {
  return h(
    "form",
    { class: "card", autocomplete: "off" },
    h("input", { type: "hidden", name: "namespace", value: query.namespace }),
    field("Series", "series", query.series, "empty lists them"),
    field("From (UTC)", "start", query.start, "2026-01-05"),
    field("Before (UTC)", "end", query.end, "2026-01-05 09:30"),
    field("With item", "item", query.item, "name"),
    field("Equal to", "value", query.value, "value"),
    select("Order", "order", query.order, { "": "Newest first", oldest: "Oldest first" }),
    h("button", { id: "read", type: "submit" }, "Read"),
  );
}

/** @param {string | undefined} item @param {string | undefined} value */
function filter(item, value) {
  if (item && value) return { equals: { item, value } };
  if (!item && !value) return undefined;
  const missing = item ? "“Equal to” is empty" : "“With item” is empty";
  throw new ApiError("invalid_argument", `The filter needs both an item and a value, and ${missing}.`);
}

/** @param {string} text */
function value(text) {
  if (text.length <= SHORT_VALUE) return prose(text);
  return h("details", {}, h("summary", {}, prose(`${text.slice(0, SHORT_VALUE / 2)}…`)), prose(text));
}

/** @param {Event} event */
function content({ items = {}, payload }) {
  const sorted = Object.entries(items).sort(([a], [b]) => (a < b ? -1 : 1));
  return [
    facts(
      sorted.map(([item, text]) => [name(item), value(text)]),
      "items",
    ),
    payload &&
      h("details", {}, h("summary", {}, `Payload of ${bytes(atob(payload).length)}, in base64`), prose(payload)),
  ];
}

/** @param {Query} query */
async function eventPage({ namespace, series, start, end, item, value: wanted, order, page }) {
  const {
    events = [],
    nextPageToken,
    partial,
    stats = {},
  } = await call("Events/Read", {
    namespace,
    series,
    start: timestamp("“From”", start),
    end: timestamp("“Before”", end),
    filter: filter(item, wanted),
    oldestFirst: order === "oldest",
    pageSize: PAGE_EVENTS,
    pageToken: page,
    timeBudget: "5s",
  });
  const read = `${counted(stats.rows, "row")} and ${counted(stats.blocks, "block")}, ${bytes(stats.bytes)}`;
  const note = `${counted(events.length, "event")}, from ${read}.${partial ? " Time ran out; the next page goes on." : ""}`;
  const shown = table(
    events,
    [
      ["Time (UTC)", "short", ({ time }) => time.replace("T", " ").replace("Z", "")],
      ["Id", "text", ({ id = "" }) => value(id)],
      ["Items", "text", content],
    ],
    nextPageToken ? "Nothing has matched so far." : page ? "No more events." : "No events match.",
  );
  return [pager(nextPageToken, note), shown, events.length > 10 && pager(nextPageToken, "", "bottom")];
}

/** @param {string} namespace @param {string | undefined} pageToken */
async function seriesPage(namespace, pageToken) {
  const { series = [], nextPageToken } = await call("Events/ListSeries", {
    namespace,
    pageSize: PAGE_SERIES,
    pageToken,
  });
  series.sort(new Intl.Collator("en", { numeric: true }).compare);
  const links = series.map((series) => h("li", {}, seriesLink(namespace, series)));
  const none = empty(nextPageToken || pageToken ? "No series on this page." : "This namespace has no events.");
  return [links.length ? h("ul", { class: "names" }, links) : none, pager(nextPageToken)];
}

/** @type {View} */
export default {
  title: "Events",
  still: true,
  async render(parameters) {
    const all = await eventNamespaces();
    const top = heading("Events", "Read a series as an application would.");
    const namespace = parameters.get("namespace") || all[0]?.name;
    if (!namespace) return [top, panel("Series", "", empty("No namespace of events to show."))];
    /** @type {Query} */
    const query = { ...Object.fromEntries(parameters), namespace };
    const found = query.series
      ? panel("Events", name(query.series), await orError(eventPage(query)))
      : panel("Series", "Each page is sorted by itself", await orError(seriesPage(namespace, query.page)));
    const isIdle = !query.series && (query.start || query.end || query.item || query.value);
    const missing = isIdle && h("p", { class: "error", role: "alert" }, "Times and filters need a series.");
    return [top, chooser(all, namespace, false), form(query), missing, found];
  },
};
