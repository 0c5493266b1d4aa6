// Starts the script, and tells the server how it ended.

import { console, shown } from "./console.js";
import { makeG } from "./g.js";
import { hear, tell } from "./host.js";
import { installExactJson } from "./numbers.js";
import { hasCallsInFlight, hasTimers, takeTurn, timerFunctions } from "./turns.js";

/** On the script's first line, so that its lines keep their numbers. */
const OPENING = "(async () => {";

/** @type {Map<Promise<unknown>, unknown>} */
const unhandled = new Map();
/** @type {{value: unknown} | undefined} */
let result;

/** @param {object} message */
function end(message) {
  tell(message);
  native.exit();
}

/** @param {unknown} thrown */
function fail(thrown) {
  const error = thrown instanceof Error ? thrown : undefined;
  // QuickJS throws null when it has no memory left for an error.
  if (
    thrown === null ||
    /^(Internal|Range)Error: (out of memory|string too long|invalid string length)/.test(String(error))
  )
    end({ passed: "memory" });
  if (/^\w+Error: (Maximum call stack size exceeded|stack overflow)/.test(String(error))) end({ passed: "stack" });
  const places = [...String(error?.stack).matchAll(/\bscript:(\d+):(\d+)/g)].map(([, line, column]) => {
    return `\n    at line ${line}, column ${line === "1" ? Math.max(1, Number(column) - OPENING.length) : column}`;
  });
  end({ threw: shown(thrown).slice(0, 10_000) + places.slice(0, 10).join("") });
}

/** Most scripts need neither, so they are read at their first use. */
function defineAddresses() {
  /** @type {Record<string, unknown> | undefined} */
  let classes;
  const read = () => native.evaluate(native.addressSource, "guichet")(native);
  for (const name of ["URL", "URLSearchParams"]) {
    Object.defineProperty(globalThis, name, { configurable: true, get: () => (classes ??= read())[name] });
  }
}

export const program = {
  begin() {
    const [{ args, functions, context, isTrial }, source] = [hear(), hear()];
    Object.assign(globalThis, timerFunctions, { args, console, g: makeG(functions, context) });
    defineAddresses();
    installExactJson();
    const script = native.evaluate(
      `${OPENING}${source.replace(/^\ufeff?#!/, "//").replaceAll("\0", "\\0")}\n})`,
      "script",
    );
    if (isTrial) end({ returned: null });
    script().then((/** @type {unknown} */ value) => (result = { value }), fail);
  },

  turn() {
    for (const reason of unhandled.values()) fail(reason);
    // A call that the script did not await may yet fail, and a timer may yet make one.
    if (hasCallsInFlight() || (hasTimers() && result?.value === undefined)) return takeTurn();
    if (!result) fail(new Error("The script awaits a promise that nothing is left to settle."));
    const isJson = !["undefined", "function", "symbol"].includes(typeof result?.value);
    end({ returned: isJson ? result?.value : null });
  },

  fail,

  /** @type {(promise: Promise<unknown>, reason: unknown, isHandled: boolean) => void} */
  noteRejection: (promise, reason, isHandled) =>
    void (isHandled ? unhandled.delete(promise) : unhandled.set(promise, reason)),
};
