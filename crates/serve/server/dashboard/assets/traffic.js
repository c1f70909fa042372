// The last two minutes of requests, as differences between readings of `/metrics`. They live only in this tab.

/** @import { Tallies, Tally } from "./metrics.js" */
import { metricsText } from "./api.js";
import { parse, processOf, since, sum } from "./metrics.js";

export const HISTORY_SECONDS = 120;
export const RECENT_SECONDS = 30;
/** Readings that are closer say little, and those further apart had a pause between them. */
const [MIN_SECONDS, MAX_SECONDS] = [1, 6];
/** A server that takes longer over a reading has stalled. */
const ANSWER_SECONDS = 2;

/** What the dashboard and the other nodes poll, which would otherwise be all that an idle server shows. */
const OWN = ["Namespaces/List", "Namespaces/Get", "Sizing/Get", "Sizing/Usage", "Splits/List"].concat([
  "Cluster/HotKeys",
  "Cluster/Invalidate",
  "Cluster/Members",
  "Cluster/Stats",
]);

/** @type {{ at: number, seconds: number, tallies?: Tallies }[]} An interval with no tallies is unknown. */
let intervals = [];
/** @type {{ at: number, process?: string, tallies: Tallies } | undefined} */
let last;

export async function measure() {
  const asked = performance.now() / 1000;
  const text = await metricsText();
  const tallies = parse(text);
  const process = processOf(text);
  const at = performance.now() / 1000;
  OWN.forEach((method) => tallies.delete(method));
  if (last) {
    const seconds = at - last.at;
    if (seconds < MIN_SECONDS) return;
    // Behind a load balancer, two readings may be of different nodes.
    const isKnown = seconds <= MAX_SECONDS && at - asked <= ANSWER_SECONDS && process === last.process;
    intervals.push({ at, seconds, tallies: isKnown ? since(tallies, last.tallies) : undefined });
  }
  intervals = intervals.filter((interval) => at - interval.at <= HISTORY_SECONDS);
  last = { at, process, tallies };
}

/** @param {number} at */
const age = (at) => (last?.at ?? at) - at;

/** A value for each interval, of one method or of all. @param {string} method @param {(tally: Tally, seconds: number) => number | undefined} value */
export function history(method, value) {
  return intervals.map(({ at, seconds, tallies }) => {
    const chosen = [...(tallies ?? [])].filter(([name]) => !method || name === method);
    return { age: age(at), value: tallies && value(sum(chosen.map(([, tally]) => tally)), seconds) };
  });
}

/** The newest intervals added up. `seconds` is 0 until there are two readings. */
export function lately() {
  /** @type {Tallies} */
  const methods = new Map();
  let seconds = 0;
  for (const interval of intervals) {
    if (!interval.tallies || age(interval.at) >= RECENT_SECONDS) continue;
    seconds += interval.seconds;
    interval.tallies.forEach((tally, method) => methods.set(method, sum([tally, methods.get(method) ?? sum([])])));
  }
  return { seconds, methods, all: sum([...methods.values()]) };
}
