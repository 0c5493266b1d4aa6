// Signals the processes that a benchmark started when it exits. One that fails would otherwise leave its servers running.

import { subscribe } from "node:diagnostics_channel";
import { constants } from "node:os";

/** @import { ChildProcess } from "node:child_process" */

/** @type {Set<ChildProcess>} */
const running = new Set();

subscribe("child_process", (message) => {
  const child = /** @type {{process: ChildProcess}} */ (message).process;
  running.add(child);
  child.once("exit", () => running.delete(child));
});

process.once("exit", () => {
  for (const child of running) if (child.pid) child.kill();
});

// By default, this signal ends Node.js with no `exit` event.
process.once("SIGTERM", () => process.exit(128 + constants.signals.SIGTERM));
