// Writes out the lines of the outline: the next ones that fit, or those that hold some text.

import { Fault, squeeze } from "./dom.js";
import { outline } from "./outline.js";
import { findScope, refOf } from "./targets.js";

/** @import { Line } from "./outline.js" */
/** @import { Target } from "./targets.js" */

const LONGEST_ROW = 12;

/** @type {{lines: Generator<Line>, held?: Line} | undefined} */
let walk;

/**
 * @param {Line} line
 * @param {number} depth
 */
export function written(line, depth) {
  const ref = line.element ? ` [ref=${refOf(line.element)}]` : "";
  return `${"  ".repeat(Math.max(0, Math.min(depth + line.depth, 20)))}${line.head}${ref}${line.tail ?? ""}\n`;
}

/**
 * Gives the next lines of the outline. It pauses at each frame, whose lines another realm must give.
 * @param {{start?: Target, depth: number, room: number, mustAdvance: boolean}} request
 * @returns {{text: string, isDone: boolean, frame?: string, depth?: number}}
 */
export function nextLines({ start, depth, room, mustAdvance }) {
  if (start) walk = { lines: outline(findScope(start)) };
  if (!walk) throw new Fault("The page has changed since that cursor was given. Call snapshot without it.");
  let text = "";
  for (let line; (line = walk.held ?? walk.lines.next().value);) {
    const next = written(line, depth);
    const fits = text.length + next.length <= room || (mustAdvance && !text);
    walk.held = fits ? undefined : line;
    if (!fits) return { text, isDone: false };
    text += next;
    if (line.frame) return { text, isDone: false, frame: line.frame, depth: depth + line.depth + 1 };
  }
  walk = undefined;
  return { text, isDone: true };
}

/**
 * A match comes with its row, since the control that is wanted usually stands beside the text that was known.
 * @param {Line[]} lines
 * @param {number} at
 * @returns {[number, number]} The first line to show, and the one after the last.
 */
function surroundings(lines, at) {
  for (let start = at, depth = Infinity; start >= 0 && start > at - LONGEST_ROW; start--) {
    if (lines[start].depth >= depth) continue;
    depth = lines[start].depth;
    let end = at + 1;
    while (end <= start + LONGEST_ROW && lines[end]?.depth > depth) end++;
    if (/^(row|listitem|article)\b/.test(lines[start].head) && end <= start + LONGEST_ROW) return [start, end];
  }
  // With no row, plain text is shown up to the next control, and a control alone.
  const following = lines[at].element ? [] : lines.slice(at + 1, at + 4);
  return [at, at + 2 + following.findIndex((line) => line.element && line.depth >= lines[at].depth)];
}

/**
 * @param {{text: string, offset: number, limit: number}} request
 * @returns {{total: number, items: string[], frames: string[]}}
 */
export function findLines({ text, offset, limit }) {
  const lines = [...outline(document.documentElement)];
  const wanted = JSON.stringify(squeeze(text)).slice(1, -1).toLowerCase();
  const holdsIt = (/** @type {Line} */ { head, tail = "" }) =>
    (head + tail).replace(/^\w+/, "").toLowerCase().includes(wanted);
  /** @type {[number, number][]} */
  const found = [];
  lines.forEach((line, at) => {
    if (at >= (found.at(-1)?.[1] ?? 0) && holdsIt(line)) found.push(surroundings(lines, at));
  });
  const items = found.slice(offset, offset + limit).map(([start, end]) => {
    return lines
      .slice(start, end)
      .map((line) => written(line, -lines[start].depth))
      .join("")
      .trimEnd();
  });
  return { total: found.length, items, frames: lines.flatMap(({ frame }) => frame ?? []) };
}
