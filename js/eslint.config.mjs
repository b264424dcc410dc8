import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["dist"] },
  js.configs.recommended,
  { files: ["src/index.mjs"], languageOptions: { globals: globals["shared-node-browser"] } },
  { files: ["benchmark/*.mjs"], languageOptions: { globals: globals.worker } },
  { ignores: ["src/index.mjs", "benchmark/*"], languageOptions: { globals: globals.node } },
];
