// Compiles csrc/ to WebAssembly, and writes dist/, where each module holds it as text.
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

const SOURCES = "blake2b capacity params recover rounds solver tables verify".split(" ");
const FUNCTIONS = ["params_init", "solution_size", "verify", "verify_scratch_size"].concat(
  ["size", "create", "start", "step"].map((name) => `solver_${name}`),
);

process.chdir(fileURLToPath(new URL(".", import.meta.url)));
rmSync("dist", { recursive: true, force: true });
mkdirSync("dist");
execFileSync(
  process.env.WASM_CC ?? "clang",
  [
    ...["--target=wasm32-wasi", "-mexec-model=reactor", "-std=c11", "-O3", "-s"],
    "-DEQUIHASH_ENTRIES_PER_STEP=65536", // a few milliseconds, for the event loop's sake
    "-Wl,--export=malloc,--export=free,--stack-first",
    ...FUNCTIONS.map((name) => `-Wl,--export=equihash_${name}`),
    ...SOURCES.map((name) => `../csrc/${name}.c`),
    ...["-o", "dist/equihash.wasm"],
  ],
  { stdio: "inherit" },
);

const wasm = readFileSync("dist/equihash.wasm", "base64");
rmSync("dist/equihash.wasm");
const source = readFileSync("src/index.mjs", "utf8").replace("WASM_IN_BASE64", wasm);
writeFileSync("dist/index.mjs", source);
const commonJs = source.replace(/^export /m, "module.exports = ");
writeFileSync("dist/index.cjs", `"use strict";\n${commonJs}`);
copyFileSync("src/types.d.ts", "dist/index.d.mts");
copyFileSync("src/types.d.ts", "dist/index.d.cts");
copyFileSync("src/equihashverify.cjs", "dist/equihashverify.cjs");
copyFileSync("src/equihashverify.types.d.ts", "dist/equihashverify.d.cts");
copyFileSync("../LICENSE", "dist/LICENSE");
