// What each namespace takes on disk, and what retention frees next.

/** @import { NamespaceUsage, View } from "../types.d.ts" */
import { call } from "../api.js";
import { bar } from "../charts.js";
import { bytes } from "../format.js";
import { heading, namespaceLink, orError, panel, prose, small, table, time } from "../ui.js";

/** @param {NamespaceUsage} usage */
const total = ({ rowBytes = "0", blockBytes = "0" }) => Number(rowBytes) + Number(blockBytes);

/** @param {string | undefined} size */
const about = (size) => `~${bytes(size)}`;

async function usage() {
  const { namespaces = [], totalBytes, method, measureTime } = await call("Sizing/Usage");
  const most = Math.max(...namespaces.map(total));
  const shown = table(
    namespaces.toSorted((a, b) => total(b) - total(a)),
    [
      ["Namespace", "text", ({ name }) => namespaceLink(name)],
      ["", "plot", (usage) => bar(total(usage) / most)],
      ["Rows", "number", ({ rowBytes }) => about(rowBytes)],
      ["Blocks", "number", ({ blockBytes }) => about(blockBytes)],
      [
        "Retention frees next",
        "number",
        (usage) =>
          usage.nextFreeTime ? [about(usage.nextFreedBytes), small("after ", time(usage.nextFreeTime))] : "–",
      ],
    ],
    "No namespace takes any room.",
  );
  const whole = totalBytes !== undefined && `The whole store takes ${about(totalBytes)}. `;
  return [shown, small(whole, "Estimated at ", time(measureTime), " UTC, from ", prose(method), ".")];
}

/** @type {View} */
export default {
  title: "Disk",
  render: async () => [
    heading("Disk", "What each namespace takes. Every size is an estimate."),
    panel("Disk use", "", await orError(usage())),
  ],
};
