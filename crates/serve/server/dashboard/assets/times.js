// Times as people type them, and as the dashboard prints them.

import { ApiError } from "./api.js";

const TIME = /^(\d{4}-\d\d-\d\d)?[ T]*(?:(\d\d?):(\d\d)(?::(\d\d)(\.\d{1,9})?)?)? *(Z|UTC|[+-]\d\d:\d\d)?$/i;

/**
 * As RFC 3339. A time without a zone is in UTC, and one without a date is today's.
 * @param {string} label Names the field in an error. @param {string | undefined} typed
 */
export function timestamp(label, typed = "") {
  if (!typed.trim()) return undefined;
  const [, day, hour, minute = "00", second = "00", fraction = "", zone = "Z"] = TIME.exec(typed.trim()) ?? [];
  const whole = `${day ?? new Date().toISOString().slice(0, 10)}T${(hour ?? "0").padStart(2, "0")}:${minute}:${second}`;
  const offset = /^[+-]/.test(zone) ? zone : "Z";
  // A day that does not exist is parsed as one of the next month.
  const exists = !Number.isNaN(Date.parse(whole + offset)) && new Date(`${whole}Z`).toJSON()?.startsWith(whole);
  if ((day ?? hour) && exists) return whole + fraction + offset;
  throw new ApiError("invalid_argument", `${label} is not a time. Write it as 2026-01-05 or 2026-01-05 09:30.`);
}
