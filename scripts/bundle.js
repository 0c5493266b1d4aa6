// Bundles the JavaScript modules that the binary embeds. The bundles are committed, so that building needs no Node.js.
// With --check, it writes nothing and fails if a bundle is out of date.

import { readFile, writeFile } from "node:fs/promises";
import { rolldown } from "rolldown";

/** Each entry module, and the file that holds its bundle. A bundle leaves its exports in the variable `bundle`. */
const BUNDLES = {
  "crates/browser/script/main.js": "crates/browser/bundle/main.min.js",
  "crates/browser/script/page_world.js": "crates/browser/bundle/page_world.min.js",
  "crates/browser/script/result.js": "crates/browser/bundle/result.min.js",
  "crates/script/engine/main.js": "crates/script/bundle/main.min.js",
  "crates/script/engine/address.js": "crates/script/bundle/address.min.js",
};

/**
 * Chromium is given this source anew for each document, and takes it faster if it is short and has only ASCII. Every other
 * bundle loses only its comments and white space, so that a stack trace still has the source's names.
 */
const MINIFIED_ENTRY = "crates/browser/script/main.js";

/** @type {(code: string) => string} */
const toAscii = (code) =>
  code.replace(/[\u0080-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** @param {string} entry */
async function bundle(entry) {
  const isMinified = entry === MINIFIED_ENTRY;
  const build = await rolldown({ input: entry, checks: { missingNameOptionForIifeExport: false } });
  const { output } = await build.generate({
    format: "iife",
    name: "bundle",
    strict: true,
    comments: false,
    generatedCode: { symbols: false },
    minify: { compress: false, mangle: isMinified, codegen: { removeWhitespace: true } },
  });
  const code = output[0].code.trimEnd();
  return `// Generated from ${entry} by \`npm run bundle\`.\n${isMinified ? toAscii(code) : code}\n`;
}

for (const [entry, path] of Object.entries(BUNDLES)) {
  const code = await bundle(entry);
  const committed = await readFile(path, "utf8").catch(() => "");
  if (code === committed) continue;
  if (process.argv.includes("--check")) {
    console.error(`${path} is out of date. Run: npm run bundle`);
    process.exitCode = 1;
  } else {
    await writeFile(path, code);
  }
}
