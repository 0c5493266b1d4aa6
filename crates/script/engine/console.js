// `console`, whose lines go back with the result.

import { tell } from "./host.js";
import { plainStringify } from "./numbers.js";

const MAX_LOG_LENGTH = 10_000;

/** @param {unknown} value */
export function shown(value) {
  if (typeof value !== "object" || value === null || value instanceof Error || value instanceof RegExp) {
    return String(value);
  }
  try {
    return plainStringify(value, (/** @type {string} */ _, /** @type {unknown} */ part) => {
      if (part instanceof Set || part instanceof Map) return [...part];
      return part instanceof Error ? String(part) : part;
    });
  } catch {
    return "[an object that holds itself]";
  }
}

/** @type {(prefix: string) => (...values: unknown[]) => void} */
const logger =
  (prefix) =>
  (...values) => {
    const line = prefix + values.map(shown).join(" ");
    tell({ log: line.length > MAX_LOG_LENGTH ? `${line.slice(0, MAX_LOG_LENGTH)}…` : line });
  };

const log = logger("");
export const console = {
  log,
  info: log,
  debug: log,
  dir: log,
  table: log,
  warn: logger("warning: "),
  error: logger("error: "),
};
