// The parts that views are made of.

/** @import { Child, Namespace } from "./types.d.ts" */
import { ApiError, hasCode } from "./api.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { changed, current, href } from "./route.js";

/** A link holds the way back for so many pages. */
const REMEMBERED_PAGES = 20;
/** A longer name is shortened. */
const NAME_CHARACTERS = 80;

/** A user's text, whole. @param {string} text */
export const prose = (text) => h("bdi", {}, format.visible(text));

/** A user's name for something. A long one is whole in its tooltip. @param {string} text */
export function name(text) {
  const whole = format.visible(text).replace(/^\s+|\s+$/gu, (spaces) => "␣".repeat(spaces.length));
  const characters = [...whole];
  if (characters.length <= NAME_CHARACTERS) return h("bdi", {}, whole);
  const [start, end] = [characters.slice(0, NAME_CHARACTERS - 21), characters.slice(-20)];
  return h("bdi", { title: whole }, `${start.join("")}…${end.join("")}`);
}

/** A field of a form. @param {string} label @param {string} name @param {string | undefined} value */
export const field = (label, name, value, placeholder = "") =>
  h("label", {}, label, h("input", { id: name, name, placeholder, value, spellcheck: "false" }));

/** @param {string} label @param {string} name @param {string | undefined} chosen @param {Record<string, string>} options */
export function select(label, name, chosen, options) {
  const each = Object.entries(options).map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("label", {}, label, h("select", { id: name, name }, each));
}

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
    return h("p", { class: "error", role: "alert" }, prose(message));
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
      columns.map(([head, kind, cell]) =>
        h("td", { class: kind, "data-label": typeof head === "string" && head }, cell(row)),
      ),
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

/**
 * Links that move the parameter `page`. Tokens only lead forward, so the parameter `back` lists the earlier pages.
 * @param {string | undefined} next @param {Child} [note]
 */
export function pager(next, note, id = "page") {
  const { parameters } = current();
  const [page, back] = [parameters.get("page"), parameters.get("back")?.split(",") ?? []];
  const first = changed({ page: "", back: "" });
  const previous = back.at(-1);
  // The first page has no token.
  const further = [...back, page || "-"].slice(-REMEMBERED_PAGES);
  const links = Object.entries({
    First: page && first,
    Previous: previous === "-" ? first : previous && changed({ page: previous, back: back.slice(0, -1).join() }),
    Next: next && changed({ page: next, back: further.join() }),
  }).flatMap(([text, to]) => (to ? [h("a", { class: "button", id: `${id}-${text}`, href: to }, text)] : []));
  return Boolean(note || links.length) && h("div", { class: "pager" }, h("span", {}, note), links);
}
