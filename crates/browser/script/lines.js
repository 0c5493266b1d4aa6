// Writes out the lines of the outline: the next ones that fit, or those that hold some text.

import { Fault } from "./dom.js";
import { CELL_BREAK } from "./groups.js";
import { BOUNDARY, foldText, phraseMatcher } from "./matching.js";
import { outline } from "./outline.js";
import { findScope, refOf } from "./targets.js";

/** @import { Line } from "./groups.js" */
/** @import { Target } from "./targets.js" */

const MAX_ROW_LINES = 24;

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
  for (let start = at, depth = Infinity; start >= 0 && start > at - MAX_ROW_LINES; start--) {
    if (lines[start].depth >= depth) continue;
    depth = lines[start].depth;
    let end = at + 1;
    while (end <= start + MAX_ROW_LINES && lines[end]?.depth > depth) end++;
    if (/^(row|listitem|article)\b/.test(lines[start].head) && end <= start + MAX_ROW_LINES) return [start, end];
  }
  // With no row, plain text is shown up to the next control, and a control alone.
  const following = lines[at].element ? [] : lines.slice(at + 1, at + 4);
  return [at, at + 2 + following.findIndex((line) => line.element && line.depth >= lines[at].depth)];
}

/**
 * @param {Line[]} lines
 * @param {string} phrase
 * @returns {Map<number, number>} For each line in which a match begins, the line in which it ends.
 */
function matchingLines(lines, phrase) {
  const matcher = phraseMatcher(phrase);
  const texts = lines.map(({ text = "" }) => text.split(CELL_BREAK).map(foldText).join(BOUNDARY));
  /** @type {Map<number, number>} */
  const ends = new Map();
  let at = 0;
  let lineEnd = texts[0]?.length ?? 0;
  const lineAt = (/** @type {number} */ place) => {
    while (place > lineEnd) lineEnd += texts[++at].length + 1;
    return at;
  };
  for (const { index, 0: match } of texts.join(BOUNDARY).matchAll(matcher)) {
    ends.set(lineAt(index), lineAt(index + Math.max(match.length - 1, 0)));
  }
  // A name that is not drawn, a state or an address is found on its own line.
  const wanted = foldText(JSON.stringify(phrase).slice(1, -1));
  lines.forEach(({ head, tail = "" }, place) => {
    if (!ends.has(place) && foldText(head.replace(/^\w+/, "") + tail).includes(wanted)) ends.set(place, place);
  });
  return ends;
}

/**
 * A page may take a click anywhere, so the text that was found gets a ref even if nothing says that it reacts.
 * @param {Line} line
 * @param {string} phrase
 * @returns {Line}
 */
function withRefToMatch(line, phrase) {
  if (line.element) return line;
  const holding = (/** @type {string} */ part) => line.nodes?.find(({ data }) => foldText(data).includes(part));
  const node = holding(foldText(phrase)) ?? holding(foldText(phrase).split(" ")[0]);
  return { ...line, element: node?.parentElement ?? undefined };
}

/**
 * @param {{text: string, offset: number, limit: number}} request
 * @returns {{total: number, items: string[], frames: string[], partial?: string}}
 */
export function findLines({ text, offset, limit }) {
  if (!foldText(text)) throw new Fault("The text to find has no character that can be seen.");
  const lines = [...outline(document.documentElement)];
  const ends = matchingLines(lines, text);
  /** @type {[number, number][]} */
  const found = [];
  for (const [at, last] of [...ends].sort(([a], [b]) => a - b)) {
    if (at < (found.at(-1)?.[1] ?? 0)) continue;
    const [start, end] = surroundings(lines, at);
    found.push([start, Math.max(end, last + 1)]);
  }
  const items = found.slice(offset, offset + limit).map(([start, end]) => {
    const shown = lines
      .slice(start, end)
      .map((line, step) => (ends.has(start + step) ? withRefToMatch(line, text) : line));
    return shown
      .map((line) => written(line, -lines[start].depth))
      .join("")
      .trimEnd();
  });
  const frames = lines.flatMap(({ frame }) => frame ?? []);
  return { total: found.length, items, frames, partial: lines.find(({ note }) => note)?.note };
}
