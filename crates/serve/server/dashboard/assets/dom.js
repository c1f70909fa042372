// Building elements, and bringing a page up to date. Nothing here parses markup, so a string is always text.

/** @import { Child } from "./types.d.ts" */
/** @typedef {Record<string, string | number | boolean | undefined>} Attributes */

/** @param {Child} child @returns {(Node | string)[]} */
export const flatten = (child) => (Array.isArray(child) ? child.flatMap(flatten) : child ? [child] : []);

/** @template {Element} E @param {E} element @param {Attributes} attributes @param {Child} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...flatten(children));
  return element;
}

/** @template {keyof HTMLElementTagNameMap} T @param {T} tag @param {Attributes} attributes @param {Child[]} children */
export const h = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @param {keyof SVGElementTagNameMap} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Makes the children of `shown` like those of `wanted`, touching only what differs. A poll thus leaves focus, selection
 * and scrolling where they are.
 * @param {Element} shown @param {Element} wanted
 */
export function patch(shown, wanted) {
  const [old, fresh] = [[...shown.childNodes], [...wanted.childNodes]];
  old.slice(fresh.length).forEach((node) => node.remove());
  fresh.forEach((node, index) => {
    const before = old[index];
    if (!before) shown.append(node);
    else if (!before.isEqualNode(node)) update(before, node);
  });
}

/** @param {ChildNode} shown @param {ChildNode} wanted */
function update(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element && shown.tagName === wanted.tagName)) {
    return shown.replaceWith(wanted);
  }
  for (const name of shown.getAttributeNames()) if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes) shown.setAttribute(name, value);
  patch(shown, wanted);
}
