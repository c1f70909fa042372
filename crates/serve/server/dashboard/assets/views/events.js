// The browser of events: a namespace's series, and one series page by page. It is not polled.

/** @import { Event, View } from "../types.d.ts" */
import { call } from "../api.js";
import { h } from "../dom.js";
import { bytes, counted } from "../format.js";
import { eventNamespaces } from "../queries.js";
import { chooser, empty, facts, heading, name, orError, pager, panel, seriesLink, table } from "../ui.js";

const PAGE_EVENTS = 50;
const PAGE_SERIES = 200;
/** A longer value is folded. */
const SHORT_VALUE = 200;

/** @typedef {Partial<Record<string, string>>} Query The link's parameters, which are the form's fields and `page`. */

/** @param {Query} query */
function form(query) {
  /** @type {(label: string, name: string, placeholder: string) => HTMLElement} */
  const field = (label, name, placeholder) =>
    h("label", {}, label, h("input", { id: name, name, placeholder, value: query[name], spellcheck: "false" }));
  const oldest = h("option", { value: "oldest", selected: query.order === "oldest" }, "Oldest first");
  const order = h("select", { id: "order", name: "order" }, h("option", { value: "" }, "Newest first"), oldest);
  return h(
    "form",
    { class: "card", autocomplete: "off" },
    h("input", { type: "hidden", name: "namespace", value: query.namespace }),
    [field("Series", "series", "empty lists them"), field("From (UTC)", "start", "2026-01-05")],
    [
      field("Before (UTC)", "end", "2026-01-05 09:30"),
      field("With item", "item", "name"),
      field("Equal to", "value", "value"),
    ],
    h("label", {}, "Order", order),
    h("button", { id: "read", type: "submit" }, "Read"),
  );
}

/** Completes a date or a time without a zone. The server judges whatever else is typed. */
function timestamp(typed = "") {
  const [, date, minute = "00:00", second = ":00"] =
    /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d)(:[\d.]+)?)?$/.exec(typed.trim()) ?? [];
  return date ? `${date}T${minute}${second}Z` : typed.trim() || undefined;
}

/** @param {string} text */
function value(text) {
  if (text.length <= SHORT_VALUE) return name(text);
  return h("details", {}, h("summary", {}, name(`${text.slice(0, SHORT_VALUE / 2)}…`)), name(text));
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
      h("details", {}, h("summary", {}, `Payload of ${bytes(atob(payload).length)}, in base64`), name(payload)),
  ];
}

/** @param {Query} query */
async function eventPage({ namespace, series, start, end, item, value, order, page }) {
  const {
    events = [],
    nextPageToken,
    partial,
    stats = {},
  } = await call("Events/Read", {
    namespace,
    series,
    start: timestamp(start),
    end: timestamp(end),
    filter: item ? { equals: { item, value } } : undefined,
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
      ["Id", "text", ({ id = "" }) => name(id)],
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
    return [top, chooser(all, namespace, false), form(query), found];
  },
};
