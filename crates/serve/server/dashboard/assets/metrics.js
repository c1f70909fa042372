// The counters in the text of `/metrics`, and arithmetic on them.

/**
 * @typedef {object} Tally Requests of one method, or of several.
 * @property {Map<number, number>} within For each bound in seconds, those that took no longer.
 * @property {Map<string, number>} errors By code.
 */
/** @typedef {Map<string, Tally>} Tallies By method. */

const LINE = /^unskew_request_(duration_seconds_bucket|errors_total)\{(.*)\} (\S+)/gm;
const GATE_LINE = /^unskew_gate_(requests|running|waiting|bytes|refused)(?:_total)?\{(.*)\} (\S+)/gm;
const LABEL = /(\w+)="((?:[^"\\]|\\.)*)"/g;

/** @returns {Tally} */
const none = () => ({ within: new Map(), errors: new Map() });

/** @template K @param {Map<K, number>} counts @param {K} key @param {number} amount */
const add = (counts, key, amount) => counts.set(key, (counts.get(key) ?? 0) + amount);

/** @param {string} text */
const labelsOf = (text) => Object.fromEntries([...text.matchAll(LABEL)].map((match) => match.slice(1)));

/** @typedef {"requests" | "running" | "waiting" | "bytes" | "refused"} Figure */

/** The figures of the gate, for each class of work and namespace. @param {string} text */
export function loads(text) {
  /** @type {Map<string, { work: string, namespace: string } & Record<Figure, number>>} */
  const all = new Map();
  for (const [, figure, labels = "", value] of text.matchAll(GATE_LINE)) {
    const { class: work, namespace } = labelsOf(labels);
    const load = all.get(labels) ?? { work, namespace, requests: 0, running: 0, waiting: 0, bytes: 0, refused: 0 };
    load[/** @type {Figure} */ (figure)] = Number(value);
    all.set(labels, load);
  }
  return all;
}

/** Labels other than the method, the bound and the code are summed over. @param {string} text @returns {Tallies} */
export function parse(text) {
  const tallies = new Map();
  for (const [, name, labels = "", value] of text.matchAll(LINE)) {
    const { method, le, code } = labelsOf(labels);
    const tally = tallies.get(method) ?? none();
    if (name === "errors_total") add(tally.errors, code, Number(value));
    else add(tally.within, le === "+Inf" ? Infinity : Number(le), Number(value));
    tallies.set(method, tally);
  }
  return tallies;
}

/** What tells the process that gave a reading from every other. @param {string} text */
export const processOf = (text) => /^process_start_time_seconds (\S+)/m.exec(text)?.[1];

/** @param {Tally[]} added @param {Tally[]} taken */
export function sum(added, taken = []) {
  const total = none();
  [...added, ...taken].forEach(({ within, errors }, index) => {
    const sign = index < added.length ? 1 : -1;
    within.forEach((count, bound) => add(total.within, bound, sign * count));
    errors.forEach((count, code) => add(total.errors, code, sign * count));
  });
  return total;
}

/** What happened between two readings, or nothing if the counters started again. @param {Tallies} now @param {Tallies} before */
export function since(now, before) {
  /** @type {Tallies} */
  const changes = new Map();
  for (const method of new Set([...now.keys(), ...before.keys()])) {
    const change = sum([now.get(method) ?? none()], [before.get(method) ?? none()]);
    if ([...change.within.values(), ...change.errors.values()].some((count) => count < 0)) return undefined;
    if (requests(change) + failures(change) > 0) changes.set(method, change);
  }
  return changes;
}

/** @param {Tally} tally */
export const requests = (tally) => tally.within.get(Infinity) ?? 0;

/** @param {Tally} tally */
export const failures = (tally) => [...tally.errors.values()].reduce((all, count) => all + count, 0);

/** Interpolates inside a bucket, as Prometheus does. @param {Tally} tally @param {number} share */
export function quantile(tally, share) {
  const rank = share * requests(tally);
  let [lower, below] = [0, 0];
  for (const [bound, count] of [...tally.within].sort(([a], [b]) => a - b)) {
    if (count > 0 && count >= rank) {
      return bound === Infinity ? lower : lower + ((bound - lower) * (rank - below)) / (count - below);
    }
    [lower, below] = [bound, count];
  }
  return undefined;
}
