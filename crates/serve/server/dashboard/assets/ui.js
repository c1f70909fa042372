// The parts that views are made of.

/** @import { Child, Namespace } from "./types.d.ts" */
import { ApiError, hasCode } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { changed, current, href } from "./route.js";

const REMEMBERED_PAGES = 1_000;

/** A user's text. @param {string} text */
export const name = (text) => h("bdi", {}, format.visible(text));

/** @param {string} namespace */
export const namespaceLink = (namespace) => h("a", { href: href("namespaces", { namespace }) }, name(namespace));

/** @param {string} namespace @param {string} series */
export const seriesLink = (namespace, series, range = {}) =>
  h("a", { href: href("events", { namespace, series, ...range }) }, name(series));

/** @param {string | undefined} at */
export const time = (at) => h("time", { datetime: at, title: at }, format.time(at));

/** @param {string} text @param {"good" | "warn" | "bad" | ""} tone */
export const badge = (text, tone = "") => h("span", { class: `badge ${tone}` }, text);

/** @param {Child[]} text */
export const small = (...text) => h("small", {}, text);

/** @param {string} text */
export const code = (text) => h("code", {}, text);

/** @param {Child[]} text */
export const empty = (...text) => h("p", { class: "empty" }, text);

/** @param {Child} title @param {Child} about */
export const heading = (title, about) => h("div", {}, h("h1", {}, title), h("p", { class: "muted" }, about));

/** @param {Child[]} panels */
export const pair = (...panels) => h("div", { class: "pair" }, panels);

/** @param {string} title @param {Child} aside @param {Child[]} body */
export function panel(title, aside, ...body) {
  const header = h("header", {}, h("h2", {}, title), h("span", {}, aside));
  return h("section", { class: "card panel", "aria-label": title }, header, body);
}

/** What `pending` gives, or its error in its place, unless that concerns the whole page. @param {Promise<Child>} pending */
export async function orError(pending) {
  try {
    return await pending;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    const { message } = error;
    if (hasCode(error, "unauthenticated", "permission_denied", "unreachable")) throw error;
    return h("p", { class: "error", role: "alert" }, name(message));
  }
}

/** @param {[label: string, value: string, note: string][]} figures */
export function tiles(figures) {
  const cards = figures.map(([label, value, note]) =>
    h("div", { class: "card" }, h("dt", {}, label), h("dd", {}, h("strong", {}, value), small(note))),
  );
  return h("dl", { class: "tiles" }, cards);
}

/** @param {[label: Child, value: Child][]} pairs */
export function facts(pairs, kind = "facts") {
  const entries = pairs.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value)));
  return h("dl", { class: kind }, entries);
}

/**
 * @template T
 * @param {T[]} rows
 * @param {[head: Child, kind: "text" | "short" | "number" | "plot", cell: (row: T) => Child][]} columns
 * @param {Child} whenEmpty
 */
export function table(rows, columns, whenEmpty) {
  if (rows.length === 0) return empty(whenEmpty);
  const head = h(
    "tr",
    {},
    columns.map(([head, kind]) => h("th", { class: kind, scope: "col" }, head)),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      columns.map(([, kind, cell]) => h("td", { class: kind }, cell(row))),
    ),
  );
  return h("div", { class: "scroll" }, h("table", {}, h("thead", {}, head), h("tbody", {}, body)));
}

/** Links that narrow the present view to one namespace. @param {Namespace[]} all @param {string} chosen */
export function chooser(all, chosen, offerAll = true) {
  const links = [...(offerAll ? [""] : []), ...all.map(({ name }) => name)].map((namespace) => {
    const state = { id: `choose-${namespace}`, "aria-current": namespace === chosen && "true" };
    return h("a", { href: href(current().view, { namespace }), ...state }, namespace || "All");
  });
  return all.length > 0 && h("nav", { "aria-label": "Namespace" }, links);
}

/** Tokens only lead forward, so the way back is remembered. @type {Map<string, string>} */
const pageBefore = new Map();

/** Links that move the parameter `page`. @param {string | undefined} next @param {Child} [note] */
export function pager(next, note, id = "page") {
  const [here, first] = [changed({}), changed({ page: "" })];
  if (pageBefore.size >= REMEMBERED_PAGES) pageBefore.clear();
  if (next) pageBefore.set(changed({ page: next }), here);
  const links = Object.entries({
    First: here !== first && first,
    Previous: pageBefore.get(here),
    Next: next && changed({ page: next }),
  }).flatMap(([text, to]) => (to ? [h("a", { class: "button", id: `${id}-${text}`, href: to }, text)] : []));
  return Boolean(note || links.length) && h("div", { class: "pager" }, h("span", {}, note), links);
}
