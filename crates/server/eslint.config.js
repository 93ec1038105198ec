// Lint rules for the console and its browser tests.

import js from "@eslint/js";
import globals from "globals";

const MARKUP = "/^(innerHTML|outerHTML|insertAdjacentHTML)$/";

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-syntax": [
        "error",
        { selector: `[property.name=${MARKUP}]`, message: "Users' text stays text: use dom.js." },
      ],
    },
  },
  { files: ["browser/**"], languageOptions: { globals: globals.node } },
];
