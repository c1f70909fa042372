// The form that takes the place of a page which the server refused.

import { h } from "../dom.js";
import { heading, prose, small } from "../ui.js";

/** @param {import("../api.js").ApiError} error @param {boolean} hadToken */
export function signIn(error, hadToken) {
  const denied = error.code === "permission_denied";
  const problem = denied ? prose(error.message) : "The server does not know that token.";
  // The field has no name, so that no submission can put it in a URL.
  const field = h("input", {
    id: "token",
    type: "password",
    required: true,
    autocomplete: "off",
    pattern: "[ -~]+",
    title: "A token is printable ASCII",
  });
  return h(
    "section",
    { class: "card sign-in" },
    denied
      ? heading("Not allowed", "Sign in with another token.")
      : heading("Sign in", "This server asks for a token."),
    hadToken && h("p", { class: "error", role: "alert" }, problem),
    h("form", { id: "sign-in" }, h("label", {}, "Token", field), h("button", { type: "submit" }, "Sign in")),
    small("The token is kept in this tab until you sign out or close it."),
  );
}
