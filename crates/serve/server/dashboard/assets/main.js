// Shows the view that the link names, and polls it while the tab is visible.
//
// Views hold no state and no handlers: their links and forms change the route, and this file does the rest. Each load has
// a number, so that a slow answer never paints over a later page.

/** @import { Child, View } from "./types.d.ts" */
import { hasCode, setToken, token } from "./api.js";
import { flatten, h, patch } from "./dom.js";
import { visible } from "./format.js";
import { forget, measureWidest } from "./queries.js";
import { current, href, submitted } from "./route.js";
import { empty } from "./ui.js";
import disk from "./views/disk.js";
import events from "./views/events.js";
import keys from "./views/keys.js";
import latency from "./views/latency.js";
import work from "./views/load.js";
import members from "./views/members.js";
import namespaces from "./views/namespaces.js";
import overview from "./views/overview.js";
import partitions from "./views/partitions.js";
import { signIn } from "./views/sign-in.js";
import splits from "./views/splits.js";

const POLL_MS = 2_000;
const SERVER_VIEWS = { "": overview, namespaces, splits, keys, disk, members, latency, load: work, events };
const VIEWS = new Map(Object.entries("proxy" in document.body.dataset ? { "": partitions } : SERVER_VIEWS));
/** @type {View} */
const UNKNOWN = { title: "No such page", still: true, render: async () => empty("There is no such page.") };

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const main = part("main");

let loads = 0;
let timer = 0;
/** Whether the page wants another poll. */
let polling = false;
/** Whether what is shown belongs to the present link. */
let arrived = false;

function open() {
  const { view } = current();
  const links = [...VIEWS].map(([name, { title }]) =>
    h("a", { href: href(name), "aria-current": name === view && "page" }, title),
  );
  patch(part("views"), h("nav", {}, links));
  document.title = `${(VIEWS.get(view) ?? UNKNOWN).title} · unskew`;
  part("sign-out").hidden = !token();
  main.ariaBusy = "true";
  arrived = false;
  forget();
  load();
}

async function load() {
  clearTimeout(timer);
  const [number, route] = [++loads, current()];
  const view = VIEWS.get(route.view) ?? UNKNOWN;
  try {
    const page = await view.render(route.parameters);
    if (number !== loads) return;
    show(page);
    report(`${view.still ? "Read" : "Updated"} at ${new Date().toISOString().slice(11, 19)} UTC`);
    polling = !view.still;
  } catch (error) {
    if (number !== loads) return;
    fail(error);
  }
  if (polling && !document.hidden) timer = setTimeout(load, POLL_MS);
}

/** @param {unknown} error */
function fail(error) {
  polling = !hasCode(error, "unauthenticated", "permission_denied");
  if (hasCode(error, "unauthenticated", "permission_denied")) return askForToken(error);
  if (!arrived) show([]);
  const stale = main.hasChildNodes();
  const advice = stale ? "What is shown is out of date. Trying again…" : "Trying again…";
  const message = (error instanceof Error ? error.message : String(error)).replace(/\.?$/, ".");
  report(stale ? (part("status").textContent ?? "") : "", `${visible(message)} ${advice}`);
}

/** @param {import("./api.js").ApiError} error */
function askForToken(error) {
  arrived = false;
  show(signIn(error, Boolean(token())));
  report("");
  if (error.code === "unauthenticated") setToken(null);
  part("sign-out").hidden = !token();
  part("token").focus();
}

/** @param {string} status */
function report(status, problem = "") {
  part("status").textContent = status;
  // An alert is read out whenever it is set.
  if (part("problem").textContent !== problem) part("problem").textContent = problem;
  part("problem").hidden = !problem;
}

/** @param {Child} page */
function show(page) {
  if (arrived) return patch(main, h("main", {}, page));
  const focused = main.contains(document.activeElement) ? document.activeElement : null;
  main.replaceChildren(...flatten(page));
  main.ariaBusy = "false";
  arrived = true;
  scrollTo(0, 0);
  if (focused) (document.getElementById(focused.id) ?? main).focus({ preventScroll: true });
}

/** @param {SubmitEvent} event */
function submit(event) {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (form.id === "sign-in") return useToken(/** @type {HTMLInputElement} */ (part("token")).value.trim());
  if (form.id === "measure") return void measure(form.dataset.namespace ?? "");
  if (submitted(form) === location.hash) open();
  else location.hash = submitted(form);
}

/** The one thing that the dashboard has the server do. @param {string} namespace */
async function measure(namespace) {
  clearTimeout(timer);
  const number = ++loads;
  part("measure-now").textContent = "Measuring…";
  part("measure-now").toggleAttribute("disabled", true);
  try {
    await measureWidest(namespace);
    forget();
    if (number === loads) load();
  } catch (error) {
    if (number !== loads) return;
    fail(error);
    if (polling) timer = setTimeout(load, 3 * POLL_MS);
  }
}

/** @param {string | null} secret */
function useToken(secret) {
  setToken(secret);
  if (!secret) main.replaceChildren();
  open();
}

main.addEventListener("submit", submit);
part("sign-out").addEventListener("click", () => useToken(null));
addEventListener("hashchange", open);
document.addEventListener("visibilitychange", () => {
  clearTimeout(timer);
  if (polling && !document.hidden) load();
});
open();
