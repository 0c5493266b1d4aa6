// Defines `console`, whose lines go back with the result.

import { sendMessage } from "./protocol.js";
import { plainStringify } from "./numbers.js";

const MAX_LOG_LENGTH = 10_000;

/** @param {unknown} value */
export function formatValue(value) {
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
const createLogger =
  (prefix) =>
  (...values) => {
    const line = prefix + values.map(formatValue).join(" ");
    sendMessage({ log: line.length > MAX_LOG_LENGTH ? `${line.slice(0, MAX_LOG_LENGTH)}…` : line });
  };

const log = createLogger("");
export const console = {
  log,
  info: log,
  debug: log,
  dir: log,
  table: log,
  warn: createLogger("warning: "),
  error: createLogger("error: "),
};
