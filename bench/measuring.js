// What the benchmarks share: their flags, a contender's folder, and the tables.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { parseArgs } from "node:util";

import "./children.js";

/** @import { Contender, Driver } from "./servers.js" */
/** @typedef {Record<string, number[]>} Samples */

export const { values: options } = parseArgs({
  options: {
    chromium: { type: "string", default: "chromium-headless-shell" },
    rounds: { type: "string", default: "3" },
    minutes: { type: "string", default: "20" },
    only: { type: "string", default: "" },
  },
});

export const isChosen = (/** @type {string} */ name) => new RegExp(options.only, "i").test(name);
export const chromiumVersion = () => execFileSync(options.chromium, ["--version"], { encoding: "utf8", stdio: "pipe" });

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  await once(server.close(), "close");
  return port;
}

/**
 * Starts a contender in an empty folder, and stops it after `work`.
 * @param {Contender} contender
 * @param {string} host
 * @param {(driver: Driver, folder: string) => Promise<void>} work
 */
export async function using(contender, host, work) {
  const folder = mkdtempSync(`${tmpdir()}/bench-`);
  const flags = `'--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' ${process.getuid?.() ? "" : "--no-sandbox"}`;
  const chromium = `${folder}/chromium`;
  writeFileSync(chromium, `#!/bin/sh\nexec "$BENCH_CHROMIUM" ${flags} "$@"\n`, { mode: 0o755 });
  const env = { PATH: process.env.PATH, HOME: folder, BENCH_CHROMIUM: options.chromium };
  const driver = await contender({ chromium, folder, host, env });
  try {
    await work(driver, folder);
  } finally {
    await driver.stop();
    rmSync(folder, { recursive: true, maxRetries: 10 });
  }
}

/** @param {number[]} [values] */
export function median(values = []) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
}

/** @param {number} value */
export const shown = (value) => (Number.isFinite(value) ? value.toFixed(value < 1 ? 2 : value < 100 ? 1 : 0) : "");

/**
 * @param {string[]} heads
 * @param {[string, ...number[]][]} rows
 */
export function printTable(heads, rows) {
  const body = rows.map(([name, ...values]) => [name, ...values.map(shown)]);
  for (const cells of [["", ...heads], ["---", ...heads.map(() => "--:")], ...body])
    console.log(`| ${cells.join(" | ")} |`);
  console.log();
}
