// Starts the script, and tells the server how it ended.

import { console, formatValue } from "./console.js";
import { createG } from "./g.js";
import { receiveMessage, sendMessage } from "./protocol.js";
import { installExactJson } from "./numbers.js";
import { hasCallsInFlight, hasTimers, handleNextEvent, timerFunctions } from "./event_loop.js";

/** This stands on the script's first line, so that the script's lines keep their numbers. */
const WRAPPER_START = "(async () => {";
const MAX_ERROR_LENGTH = 10_000;
const MAX_STACK_FRAMES = 10;
const OUT_OF_MEMORY = /^(Internal|Range)Error: (out of memory|string too long|invalid string length)/;
const STACK_OVERFLOW = /^\w+Error: (Maximum call stack size exceeded|stack overflow)/;

/** @type {Map<Promise<unknown>, unknown>} */
const unhandledRejections = new Map();
/** @type {{value: unknown} | undefined} */
let result;

/** @param {object} message */
function exitWith(message) {
  sendMessage(message);
  native.exit();
}

/**
 * Lists the places in the script's own source that an error's stack names.
 * @param {Error | undefined} error
 */
function formatStack(error) {
  const frames = [...String(error?.stack).matchAll(/\bscript:(\d+):(\d+)/g)].slice(0, MAX_STACK_FRAMES);
  const lines = frames.map(([, line, column]) => {
    const sourceColumn = line === "1" ? Math.max(1, Number(column) - WRAPPER_START.length) : column;
    return `\n    at line ${line}, column ${sourceColumn}`;
  });
  return lines.join("");
}

/** @param {unknown} thrown */
function fail(thrown) {
  const error = thrown instanceof Error ? thrown : undefined;
  // QuickJS throws null when it has no memory left for an error.
  if (thrown === null || OUT_OF_MEMORY.test(String(error))) exitWith({ exceeded: "memory" });
  if (STACK_OVERFLOW.test(String(error))) exitWith({ exceeded: "stack" });
  exitWith({ threw: formatValue(thrown).slice(0, MAX_ERROR_LENGTH) + formatStack(error) });
}

/** Most scripts need neither class, so both are compiled at the first use of one. */
function defineUrlClasses() {
  /** @type {Record<string, unknown> | undefined} */
  let classes;
  const load = () => native.evaluate(native.urlClassesSource, "guichet")(native);
  for (const name of ["URL", "URLSearchParams"]) {
    Object.defineProperty(globalThis, name, { configurable: true, get: () => (classes ??= load())[name] });
  }
}

/**
 * Makes an async function of the script. A `#!` line becomes a comment, and a NUL an escape.
 * @param {string} source
 */
function compile(source) {
  const body = source.replace(/^\ufeff?#!/, "//").replaceAll("\0", "\\0");
  return native.evaluate(`${WRAPPER_START}${body}\n})`, "script");
}

/** src/engine/mod.rs calls `start` once, and then `tick` whenever no promise has work left. */
export const program = {
  start() {
    const { args, functions, workerContext, isSyntaxCheck } = receiveMessage();
    const source = receiveMessage();
    Object.assign(globalThis, timerFunctions, { args, console, g: createG(functions, workerContext) });
    defineUrlClasses();
    installExactJson();
    const script = compile(source);
    if (isSyntaxCheck) exitWith({ returned: null });
    script().then((/** @type {unknown} */ value) => (result = { value }), fail);
  },

  tick() {
    for (const reason of unhandledRejections.values()) fail(reason);
    // A call that the script did not await may yet fail, and a timer may yet make one.
    if (hasCallsInFlight() || (hasTimers() && result?.value === undefined)) return handleNextEvent();
    if (!result) fail(new Error("The script awaits a promise that nothing is left to settle."));
    const isJson = !["undefined", "function", "symbol"].includes(typeof result?.value);
    exitWith({ returned: isJson ? result?.value : null });
  },

  fail,

  /**
   * @param {Promise<unknown>} promise
   * @param {unknown} reason
   * @param {boolean} isHandled
   */
  noteRejection(promise, reason, isHandled) {
    if (isHandled) unhandledRejections.delete(promise);
    else unhandledRejections.set(promise, reason);
  },
};
