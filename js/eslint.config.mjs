import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["dist"] },
  js.configs.recommended,
  { files: ["src/index.mjs"], languageOptions: { globals: globals["shared-node-browser"] } },
  { ignores: ["src/index.mjs"], languageOptions: { globals: globals.node } },
];
