// The line to the server.

import { parseExactly, stringifyExactly } from "./numbers.js";

/**
 * JSON would write each of these as `{}`.
 * @param {string} _
 * @param {any} value
 */
export function spelled(_, value) {
  if (value instanceof Promise)
    throw new TypeError("A promise was given where a value is needed. Put await before it.");
  if (value instanceof Set) return [...value];
  if (value instanceof Map) return Object.fromEntries(value);
  return value instanceof Error || value?.constructor?.name === "URLSearchParams" ? String(value) : value;
}

/** @param {unknown} message */
export function tell(message) {
  const plain = stringifyExactly(message);
  const line = plain.includes("{}") ? stringifyExactly(message, spelled) : plain;
  // A string may hold half a character, as when a text is cut through an emoji. The server's strings may not.
  const mend = (/** @type {string} */ escape) => (escape.length === 2 ? escape : "\ufffd");
  native.send(line.includes("\\ud") ? line.replace(/\\\\|\\ud[89a-f]../g, mend) : line);
}

/**
 * @param {number} [milliseconds]
 * @returns {any} Nothing, if no message comes in time.
 */
export function hear(milliseconds) {
  const line = native.receive(milliseconds);
  return line && parseExactly(line);
}
