// The last part of the data benchmark: the console's pages, on a long audit log.

import assert from "node:assert";
import { execFileSync } from "node:child_process";

import { median, printTable } from "./measuring.js";
import { GUICHET } from "./servers.js";

const TIMES = 6;

/** Each with what it must show. */
const PAGES = [
  ["History", "/history", "execute_script"],
  ["History, far back", "/history?nested=on&from=100000", "search_index"],
  ["History, searched for a recent word", "/history?search=return", "execute_script"],
  ["History, searched for a word that no row has", "/history?search=nowhere", "No call"],
  ["Overview", "/", "Latency"],
];

/** @param {string} folder That of a running Guichet. */
export async function timeConsole(folder) {
  const env = { ...process.env, GUICHET_HOME: `${folder}/home` };
  const link = execFileSync(GUICHET, ["console", "--print"], { env, encoding: "utf8" }).trim();
  const signedIn = await fetch(link);
  const key = (await signedIn.text()).match(/data-key="([^"]+)"/)?.[1] ?? "";
  const headers = { cookie: signedIn.headers.getSetCookie()[0].split(";")[0], "guichet-key": key };
  const read = async (/** @type {string} */ path) => (await fetch(new URL(path, link), { headers })).text();

  const began = performance.now();
  let rows;
  while (!(rows = (await read("/history")).match(/Chain intact\D+([\d,]+) rows/)?.[1]))
    await new Promise((resolve) => setTimeout(resolve, 500));
  console.log(`The chain of ${rows} rows was checked in ${((performance.now() - began) / 1000).toFixed(0)} s.\n`);

  /** @type {[string, ...number[]][]} */
  const figures = [];
  for (const [name, path, shown] of PAGES) {
    const times = [];
    while (times.length < TIMES) {
      const began = performance.now();
      assert((await read(path)).includes(shown), name);
      times.push(performance.now() - began);
    }
    figures.push([name, times[0], median(times.slice(1))]);
  }
  printTable(["First, ms", "Later, ms"], figures);
}
