// Calls to the server that served the page, and the token that goes with them.

/** @import { Answers } from "./types.d.ts" */

const TOKEN_KEY = "unskew-token";
const TIMEOUT_MS = 15_000;

/** The server's error, or with the code `unreachable` the lack of an answer. */
export class ApiError extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {unknown} error @param {string[]} codes @returns {error is ApiError} */
export const hasCode = (error, ...codes) => error instanceof ApiError && codes.includes(error.code);

export const token = () => sessionStorage.getItem(TOKEN_KEY);

/** @param {string | null} secret */
export function setToken(secret) {
  if (secret) sessionStorage.setItem(TOKEN_KEY, secret);
  else sessionStorage.removeItem(TOKEN_KEY);
}

/** @template {keyof Answers} M @param {M} method @returns {Promise<Answers[M]>} */
export async function call(method, request = {}) {
  return JSON.parse(await send(`unskew.v1.${method}`, JSON.stringify(request)));
}

export const metricsText = () => send("metrics");

/** @param {string} path @param {string} [body] */
async function send(path, body) {
  const headers = new Headers(body ? { "content-type": "application/json" } : {});
  if (token()) headers.set("authorization", `Bearer ${token()}`);
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  let response, text;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", headers, body, signal, cache: "no-store" });
    text = await response.text();
  } catch {
    const silent = `The server has not answered in ${TIMEOUT_MS / 1000} s.`;
    throw new ApiError("unreachable", signal.aborted ? silent : "The server cannot be reached.");
  }
  if (!response.ok) throw refusal(response.status, text);
  return text;
}

/** @param {number} status @param {string} text */
function refusal(status, text) {
  try {
    const { code, message } = JSON.parse(text);
    if (typeof code === "string") return new ApiError(code, String(message));
  } catch {
    // A proxy's own page, which is reported by its status.
  }
  return new ApiError("unreachable", `The answer was HTTP ${status}.`);
}
