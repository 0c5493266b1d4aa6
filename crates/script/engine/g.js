// Builds `g`. The server names its functions, and makes each into a call to a tool.

import { sendMessage } from "./protocol.js";
import { callDirect, callAsync, timerFunctions } from "./event_loop.js";

const MAX_PROGRESS_MESSAGE_LENGTH = 200;

/** As with `fetch`, a body of `URLSearchParams` is a form. */
const withFormType = (/** @type {any} */ options) =>
  options?.body?.constructor?.name === "URLSearchParams"
    ? { contentType: "application/x-www-form-urlencoded", ...options }
    : options;

/**
 * @param {[string, boolean][]} functions Each has its name, and whether it is direct.
 * @param {object | null} workerContext
 */
export function createG(functions, workerContext) {
  /** @type {Record<string, any>} */
  const g = {
    sleep: (/** @type {number} */ delay) => new Promise((resolve) => timerFunctions.setTimeout(resolve, delay)),
    /** @type {(done: number, total?: number, message?: string) => void} */
    progress: (done, total, message) =>
      sendMessage({
        step: {
          done: Number.isFinite(Number(done)) ? Number(done) : 0,
          total: Number(total ?? NaN),
          message: message === undefined ? null : String(message).slice(0, MAX_PROGRESS_MESSAGE_LENGTH),
        },
      }),
    tools: { call: (/** @type {unknown[]} */ ...args) => callAsync("tools.call", args) },
    worker: {
      getContext() {
        if (!workerContext) throw new Error("g.worker.getContext is for a script that g.workers.start runs.");
        // A worker that needs no tab starts no browser.
        return Object.defineProperty({ ...workerContext }, "tabId", {
          enumerable: true,
          get: () => callDirect("worker.tab", []),
        });
      },
    },
  };
  for (const [name, isDirect] of functions) {
    const [group, member] = name.split(".");
    const call = isDirect ? callDirect : callAsync;
    g[group] ??= {};
    g[group][member] = (/** @type {unknown[]} */ ...args) =>
      call(name, group === "http" ? args.map(withFormType) : args);
  }
  return g;
}
