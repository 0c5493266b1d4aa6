// Imports a million rows of CSV, with Guichet and with `sqlite3`. docs/performance.md gives the method.

import assert from "node:assert";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";

import { isChosen, median, options, printTable, using } from "./measuring.js";
import { residentMegabytes } from "./memory.js";
import { guichet } from "./servers.js";

/** @import { Samples } from "./measuring.js" */

const ROWS = 1_000_000;
const VOCABULARY = 20_000;
const SYLLABLES = "ba che di fo gu ka le mi no pra qui ro su ta ve wo xa ye zu lan mer tin sol".split(" ");
const COLUMNS = "id,name,city,price,description";
const [SECONDS, MEMORY] = ["Seconds", "Resident, MB"];

let seed = 1;
const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
const syllable = () => SYLLABLES[Math.floor(random() * SYLLABLES.length)];
const vocabulary = Array.from({ length: VOCABULARY }, () => syllable() + syllable() + syllable());

/**
 * Some words are common and most are rare, as in a language.
 * @param {number} count
 */
const words = (count) =>
  Array.from({ length: count }, () => vocabulary[Math.floor(VOCABULARY ** random()) - 1]).join(" ");

/** @type {(_: unknown, row: number) => string} */
const makeRow = (_, row) =>
  `sku${row},${words(2)},${words(1)},${(random() * 500).toFixed(2)},"${words(4)}, ${words(4)}"`;

/** @type {Record<string, (file: string, note: (step: string, value: number) => void) => Promise<void>>} */
const CONTENDERS = {
  async sqlite3(file, note) {
    const script = `PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
CREATE TABLE rows (${COLUMNS}, UNIQUE (id));
.import --csv --skip 1 ${file} rows
CREATE VIRTUAL TABLE words USING fts5 (${COLUMNS}, content = rows, tokenize = ascii, columnsize = 0);
INSERT INTO words (words) VALUES ('rebuild');
SELECT 'found', COUNT(*), (SELECT COUNT(*) FROM words('sku${ROWS - 1}')) FROM rows;`;
    const began = performance.now();
    const printed = execFileSync("sqlite3", [`${file}.db`], { input: script, encoding: "utf8" });
    note(SECONDS, (performance.now() - began) / 1000);
    assert(printed.includes(`found|${ROWS}|1`), printed);
    rmSync(`${file}.db`);
  },

  Guichet: (file, note) =>
    using(guichet, "localhost", async ({ call, upload }, folder) => {
      assert(call && upload);
      await upload("rows.csv", readFileSync(file));
      execFileSync("sync");
      const began = performance.now();
      assert((await call("store_import", { collection: "rows", path: "uploads/rows.csv" })).includes(`${ROWS}`));
      assert((await call("store_search", { collection: "rows", query: `sku${ROWS - 1}` })).includes("description"));
      note(SECONDS, (performance.now() - began) / 1000);
      note(MEMORY, residentMegabytes(folder));
    }),
};

const folder = mkdtempSync(`${tmpdir()}/bench-`);
const file = `${folder}/rows.csv`;
writeFileSync(file, `${COLUMNS}\n${Array.from({ length: ROWS }, makeRow).join("\n")}\n`);
console.log(`${ROWS.toLocaleString("en")} rows, ${Math.round(statSync(file).size / 1e6)} MB`);
/** @type {Record<string, Samples>} */
const results = {};
try {
  for (let round = 0; round < Number(options.rounds); round++) {
    for (const [name, contender] of Object.entries(CONTENDERS).filter(([name]) => isChosen(name))) {
      execFileSync("sync");
      await contender(file, (step, value) => ((results[name] ??= {})[step] ??= []).push(value));
    }
  }
} finally {
  rmSync(folder, { recursive: true });
}
printTable(
  [SECONDS, "÷ sqlite3", MEMORY],
  Object.entries(results).map(([name, samples]) => [
    name,
    median(samples[SECONDS]),
    median(samples[SECONDS]) / median(results.sqlite3?.[SECONDS]),
    median(samples[MEMORY]),
  ]),
);
