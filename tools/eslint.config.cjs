const js = require("@eslint/js");
const globals = require("globals");

const parsesMarkup = ["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({ property }));

module.exports = [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error", "no-restricted-properties": ["error", ...parsesMarkup] } },
  { languageOptions: { globals: globals.browser } },
  { files: ["**/*.cjs"], languageOptions: { globals: globals.node } },
];
