// Questions that span namespaces.
//
// What costs the store a query for each namespace is kept for a few seconds, and asked of a bounded number of them. A
// token that may not ask about all namespaces at once asks about each of its own.

/** @import { Answers, HotKey, Namespace, Split } from "./types.d.ts" */
import { call, hasCode } from "./api.js";

export const MAX_NAMESPACES = 32;
export const WIDEST_OF_SLICES = 100;
const MEASURED_AT_ONCE = 8;
const SORTED_PAGES = 20;
const KEEP_MS = 10_000;

/** @type {Map<string, { at: number, answer: Promise<any> }>} */
const kept = new Map();
let mayAskAll = true;

/** Drops what was learnt for another page, or under another token. */
export function forget() {
  kept.clear();
  mayAskAll = true;
}

/** As `call`, but the answer may be a few seconds old. @type {typeof call} */
export function recent(method, request = {}) {
  const [key, now] = [JSON.stringify([method, request]), performance.now()];
  for (const [other, { at }] of kept) if (now - at > KEEP_MS) kept.delete(other);
  const entry = kept.get(key) ?? { at: now, answer: call(method, request) };
  kept.set(key, entry);
  entry.answer.catch(() => kept.delete(key));
  return entry.answer;
}

export const namespaces = async () => (await recent("Namespaces/List")).namespaces ?? [];

export const eventNamespaces = async () => (await namespaces()).filter((namespace) => namespace.events);

/**
 * Asks about each namespace. One that was deleted since it was listed is left out.
 * @template T @param {Namespace[]} all @param {(namespace: string) => Promise<T>} ask
 */
async function each(all, ask) {
  const asked = await Promise.allSettled(all.slice(0, MAX_NAMESPACES).map(({ name }) => ask(name)));
  const answers = asked.flatMap((outcome) => {
    if (outcome.status === "fulfilled") return [outcome.value];
    if (hasCode(outcome.reason, "not_found")) return [];
    throw outcome.reason;
  });
  return { answers, skipped: all.length > MAX_NAMESPACES };
}

/**
 * Asks about `chosen`, or if that is empty about all that the token may read.
 * @template T @param {string} chosen @param {() => Promise<Namespace[]>} list @param {(namespace: string) => Promise<T>} ask
 */
async function across(chosen, list, ask) {
  try {
    if (chosen || mayAskAll) return { answers: [await ask(chosen)], skipped: false, whole: true };
  } catch (error) {
    if (chosen || !hasCode(error, "permission_denied")) throw error;
    mayAskAll = false;
  }
  return { ...(await each(await list(), ask)), whole: false };
}

/** @param {HotKey} key */
export const heat = ({ readsPerSecond = 0, writesPerSecond = 0 }) => readsPerSecond + writesPerSecond;

/** @param {string} chosen @param {number} limit */
export async function hottest(chosen, limit) {
  const ask = (/** @type {string} */ namespace) => call("Cluster/HotKeys", { namespace, limit });
  const { answers, skipped } = await across(chosen, namespaces, ask);
  const keys = answers.flatMap(({ keys = [] }) => keys).sort((a, b) => heat(b) - heat(a));
  return { keys: keys.slice(0, limit), skipped };
}

/** The newest slices of one namespace of events, or of each. @param {string} chosen */
async function slices(chosen) {
  const all = (await eventNamespaces()).filter(({ name }) => !chosen || name === chosen);
  return each(all, async (namespace) => {
    const { slices = [] } = await recent("Sizing/Get", { namespace, limit: WIDEST_OF_SLICES });
    const target = Number(all.find(({ name }) => name === namespace)?.events?.targetPartitionBytes);
    return { namespace, target, slices, unmeasured: slices.filter(({ histogram }) => !histogram) };
  });
}

/** The series with the largest partitions in the newest slices, each once. @param {string} chosen @param {number} limit */
export async function widest(chosen, limit) {
  const { answers, skipped } = await slices(chosen);
  const keys = answers.flatMap(({ namespace, target, slices }) => {
    const found = slices.flatMap(({ histogram }) =>
      (histogram?.widest ?? []).map((one) => ({ ...one, sampleTime: histogram?.sampleTime })),
    );
    const rising = found.map((one) => ({ ...one, namespace, target, bytes: Number(one.bytes ?? 0) }));
    rising.sort((a, b) => a.bytes - b.bytes);
    return [...new Map(rising.map((one) => [one.series, one])).values()];
  });
  keys.sort((a, b) => b.bytes - a.bytes);
  const unmeasured = answers.filter(({ unmeasured }) => unmeasured.length > 0);
  return { keys: keys.slice(0, limit), skipped, unmeasured, hasSlices: answers.some(({ slices }) => slices.length) };
}

/** Samples the newest slices, and some of those that never were. @param {string} chosen */
export async function measureWidest(chosen) {
  for (const { namespace, slices: all, unmeasured } of (await slices(chosen)).answers) {
    const due = new Set([...all.slice(0, 2), ...unmeasured.slice(0, MEASURED_AT_ONCE)]);
    for (const { start } of due) await call("Sizing/Sample", { namespace, time: start });
  }
}

/** A page of splits. `more` without a `next` means that the rest is reached by namespace. @param {string} chosen */
export async function splits(chosen, series = "", pageToken = "", send = call) {
  /** @type {(namespace: string) => Promise<Answers["Splits/List"]>} */
  const ask = (namespace) => send("Splits/List", { namespace, series, pageSize: 100, pageToken });
  const { answers, skipped, whole } = await across(chosen, eventNamespaces, ask);
  return {
    splits: answers.flatMap(({ splits = [] }) => splits),
    shadow: answers[0]?.shadow,
    next: whole ? answers[0]?.nextPageToken : undefined,
    more: skipped || answers.some(({ nextPageToken }) => nextPageToken),
  };
}

/** Those that have no copy yet come first, since they need the most attention. @param {Split} split */
const size = (split) => Number(split.published?.bytesBefore ?? Number.MAX_VALUE);

/** The splits of the first pages, largest first. @param {string} chosen @param {string} series */
export async function largestSplits(chosen, series, pages = SORTED_PAGES) {
  let page = await splits(chosen, series, "", recent);
  const all = [...page.splits];
  for (let read = 1; page.next && read < pages; read++) {
    page = await splits(chosen, series, page.next, recent);
    all.push(...page.splits);
  }
  return { splits: all.sort((a, b) => size(b) - size(a)), more: page.more };
}
