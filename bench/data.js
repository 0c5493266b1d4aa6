// Measures scripts, the store at two sizes, and the console on the log that this leaves.
// docs/performance.md gives the method.

import assert from "node:assert";
import { execFileSync } from "node:child_process";

import { timeConsole } from "./console.js";
import { median, printTable, using } from "./measuring.js";
import { residentMegabytes } from "./memory.js";
import { guichet } from "./servers.js";

/** @import { Driver } from "./servers.js" */
/** @typedef {(driver: Driver, size: number) => Promise<number>} Measure It gives milliseconds. */

const [TURNS, CALLS] = [41, 200];

const FILL = `for (let from = 0; from < args.size; from += 1000) {
    const numbers = Array.from({length: 1000}, (_, at) => from + at);
    const row = (n) => ({name: "Product " + n, code: "code" + n, text: "A green tea from the hills, in a tin."});
    g.store.putMany("rows", numbers.map((n) => ({key: "key" + n, data: row(n)})));
    g.queue.enqueueMany("rows", numbers.map((n) => ({data: row(n), priority: n % 10})));
    for (const n of numbers) g.search.index({id: "key" + n, title: row(n).name, text: row(n).text + " code" + n});
  }`;

/** Each is true if it did its job for the row `n`. */
const STEPS = {
  "`g.store.put`": `g.store.put("more", "key" + n, {name: "Product " + n}).stored === 1`,
  "`g.store.get`": `g.store.get("rows", "key" + n).data.code === "code" + n`,
  "`g.queue.dequeue`": `g.queue.dequeue("rows").priority === 9`,
  "`g.store.search`, one match": `g.store.search("rows", "code" + n).length === 1`,
  "`g.search.query`, one match": `(await g.search.query("code" + n)).totalCount === 1`,
};

/** @type {(driver: Driver, script: string, args?: object) => Promise<string>} */
const run = async ({ call }, script, args) =>
  String(await call?.("execute_script", { script, args, timeout_seconds: 3600 }));

/** @type {(step: string) => Measure} */
const inAScript = (step) => async (driver, size) => {
  const script = `const began = performance.now();
    for (let call = 0; call < ${CALLS}; call++) {
      const n = Math.floor(Math.random() * ${size});
      if (!(${step})) throw new Error("A wrong result for " + n);
    }
    return "ms: " + (performance.now() - began) / ${CALLS};`;
  return Number((await run(driver, script)).match(/ms: (\S+)/)?.[1]);
};

/** @type {Measure} */
async function trivialScript(driver) {
  const began = performance.now();
  assert((await run(driver, "return 6 * 7")).includes("\n42\n"));
  return performance.now() - began;
}

/** @type {[string, Measure][]} */
const measures = Object.entries(STEPS).map(([name, step]) => [name, inAScript(step)]);
measures.push(["A trivial script, from the client", trivialScript]);

/** @param {{driver: Driver, folder: string, size: number}[]} servers */
async function compare(servers) {
  for (const { driver, size } of servers) await run(driver, FILL, { size });
  // The disk is still busy with that.
  execFileSync("sync");
  /** @type {[string, number[]][]} */
  const figures = [];
  for (const [name, measure] of measures) {
    const times = servers.map(() => /** @type {number[]} */ ([]));
    for (let turn = 0; turn < TURNS; turn++)
      for (const [place, { driver, size }] of servers.entries()) times[place].push(await measure(driver, size));
    figures.push([name, times.map(median)]);
  }
  figures.push(["Resident, MB", servers.map(({ folder }) => residentMegabytes(folder))]);
  printTable(
    [...servers.map(({ size }) => `${size.toLocaleString("en")} rows`), "Ratio"],
    figures.map(([name, [small, large]]) => [name, small, large, large / small]),
  );
}

await using(guichet, "localhost", async (driver, folder) => {
  await using(guichet, "localhost", (smallDriver, smallFolder) =>
    compare([
      { driver: smallDriver, folder: smallFolder, size: 100_000 },
      { driver, folder, size: 1_000_000 },
    ]),
  );
  await timeConsole(folder);
});
