const js = require("@eslint/js");

const globals = { Buffer: "readonly", console: "readonly", process: "readonly" };

module.exports = [js.configs.recommended, { languageOptions: { globals } }];
