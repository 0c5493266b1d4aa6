#!/usr/bin/env node
// Runs the binary of this platform's package, as if it had been run in this script's place.

import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { constants } from "node:os";

const platform = `${process.platform}-${process.arch}`;
const program = process.platform === "win32" ? "guichet.exe" : "guichet";

/** @returns {string} */
function findBinary() {
  try {
    return createRequire(import.meta.url).resolve(`guichet-${platform}/bin/${program}`);
  } catch {
    console.error(`This package of Guichet has no binary for ${platform}.`);
    process.exit(1);
  }
}

const child = spawn(findBinary(), process.argv.slice(2), { stdio: "inherit" });
for (const signal of /** @type {const} */ (["SIGHUP", "SIGINT", "SIGTERM"])) {
  // A terminal sends Ctrl-C to the binary too, which would take a second one as the order to stop at once.
  process.on(signal, () => (signal === "SIGINT" && process.stdin.isTTY) || child.kill(signal));
}
child.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code));
