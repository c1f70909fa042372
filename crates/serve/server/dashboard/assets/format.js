// Numbers, sizes, times and names as text. Absent numbers are 0, as in the API.

/** @typedef {string | number | undefined} Amount */

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SHORT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {Amount} amount */
export const count = (amount = 0) => WHOLE.format(Number(amount));

/** Three digits, or all those before the point. @param {Amount} amount */
export const figure = (amount = 0) => (Number(amount) >= 100 ? WHOLE : SHORT).format(Number(amount));

/** @param {Amount} amount @param {string} one */
export const counted = (amount, one, many = `${one}s`) => `${count(amount)} ${Number(amount) === 1 ? one : many}`;

export const rate = (perSecond = 0) => (perSecond >= 100 ? count(perSecond) : perSecond.toFixed(1));

/** @param {Amount} part @param {Amount} whole */
export const percent = (part = 0, whole = 1) =>
  Number(whole) ? `${figure(Math.round((1000 * Number(part)) / Number(whole)) / 10)}%` : "–";

/** @param {Amount} amount */
export function bytes(amount = 0) {
  const power = Math.min(Math.floor(Math.log2(Math.max(Number(amount), 1)) / 10), 5);
  return `${figure(Number(amount) / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

/** @param {number | undefined} seconds */
export function latency(seconds) {
  if (seconds === undefined) return "–";
  return seconds < 1 ? `${figure(Math.round(seconds * 1e5) / 100)} ms` : `${figure(seconds)} s`;
}

/** A protobuf duration, such as "86400s", in the largest unit that divides it. */
export function duration(text = "0s") {
  const seconds = parseFloat(text);
  const unit = Object.entries({ d: 86_400, h: 3_600, m: 60 }).find(([, size]) => seconds && seconds % size === 0);
  return unit ? `${seconds / unit[1]}${unit[0]}` : text;
}

/** @param {string | undefined} bucket */
export const layout = (bucket, lanes = 1) => duration(bucket) + (lanes > 1 ? ` × ${lanes} lanes` : "");

/** An RFC 3339 time in UTC, to the second, or only its date at midnight. */
export const time = (text = "") => text.slice(0, 19).replace("T00:00:00", "").replace("T", " ");

/** The last word of an enum's value: "on" for SPLIT_MODE_ON. */
export const word = (value = "") => value.slice(value.lastIndexOf("_") + 1).toLowerCase();

/** Spells out the characters that are invisible or turn the text around, as the command line does. @param {string} text */
export const visible = (text) =>
  text.replace(/[\p{Cc}\u200b\u2028-\u202e\u2060\u2066-\u2069\ufeff]/gu, (character) => {
    return { "\n": "\\n", "\r": "\\r", "\t": "\\t" }[character] ?? `\\u{${character.charCodeAt(0).toString(16)}}`;
  });
