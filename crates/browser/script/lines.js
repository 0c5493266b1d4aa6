// Writes out the lines of the outline: the next ones that fit, or those that contain a phrase.

import { Fault } from "./dom.js";
import { CELL_BREAK } from "./groups.js";
import { BOUNDARY, foldText, phraseMatcher } from "./matching.js";
import { outline } from "./outline.js";
import { findScope, refOf } from "./targets.js";

/** @import { Line } from "./groups.js" */
/** @import { Target } from "./targets.js" */

/** @typedef {{chars: number, bytes: number, lines: number}} Room */

const MAX_ROW_LINES = 24;
const ENCODER = new TextEncoder();

/**
 * Keeps a snapshot's walk between calls, with the line that did not fit in the last reply.
 * @type {{lines: Generator<Line>, pendingLine?: Line} | undefined}
 */
let pausedWalk;

/**
 * Formats a line of the outline, and gives its element a ref.
 * @param {Line} line
 * @param {number} depth The indentation to add to the line's own.
 * @returns {string}
 */
export function formatLine(line, depth) {
  const ref = line.element ? ` [ref=${refOf(line.element)}]` : "";
  return `${"  ".repeat(Math.max(0, Math.min(depth + line.depth, 20)))}${line.head}${ref}${line.tail ?? ""}\n`;
}

/**
 * Returns the next lines of the outline. It pauses at each frame, whose lines the server must get from that frame.
 * @param {{start?: Target, depth: number, room: Room, mustAdvance: boolean}} request
 * @returns {{text: string, isDone: boolean, frame?: string, depth?: number}}
 */
export function nextLines({ start, depth, room, mustAdvance }) {
  if (start) pausedWalk = { lines: outline(findScope(start)) };
  if (!pausedWalk) throw new Fault("The page has changed since that cursor was given. Call snapshot without it.");
  let text = "";
  for (let line; (line = pausedWalk.pendingLine ?? pausedWalk.lines.next().value);) {
    const next = formatLine(line, depth);
    room.chars -= next.length;
    room.bytes -= /[^\n -~]/.test(next) ? ENCODER.encode(next).length : next.length;
    room.lines -= 1;
    const fits = Math.min(room.chars, room.bytes, room.lines) >= 0 || (mustAdvance && !text);
    pausedWalk.pendingLine = fits ? undefined : line;
    if (!fits) return { text, isDone: false };
    text += next;
    if (line.frame) return { text, isDone: false, frame: line.frame, depth: depth + line.depth + 1 };
  }
  pausedWalk = undefined;
  return { text, isDone: true };
}

/**
 * Chooses the lines to show for a match. A match comes with its row, since the control that is wanted usually stands
 * beside the text that was known.
 * @param {Line[]} lines
 * @param {number} matchIndex
 * @returns {[number, number]} The first line to show, and the one after the last.
 */
function contextRange(lines, matchIndex) {
  for (let start = matchIndex, depth = Infinity; start >= 0 && start > matchIndex - MAX_ROW_LINES; start--) {
    if (lines[start].depth >= depth) continue;
    depth = lines[start].depth;
    let end = matchIndex + 1;
    while (end <= start + MAX_ROW_LINES && lines[end]?.depth > depth) end++;
    if (/^(row|listitem|article)\b/.test(lines[start].head) && end <= start + MAX_ROW_LINES) return [start, end];
  }
  // With no row, plain text is shown up to the next control. A control or a part of the page is shown alone.
  const standsAlone = lines[matchIndex].element || /^(main|navigation)\b/.test(lines[matchIndex].head);
  const following = standsAlone ? [] : lines.slice(matchIndex + 1, matchIndex + 4);
  return [
    matchIndex,
    matchIndex + 2 + following.findIndex((line) => line.element && line.depth >= lines[matchIndex].depth),
  ];
}

/**
 * Maps each line in which a match begins to the line in which that match ends.
 * @param {Line[]} lines
 * @param {string} phrase
 * @returns {Map<number, number>}
 */
function matchingLines(lines, phrase) {
  const matcher = phraseMatcher(phrase);
  const texts = lines.map(({ text = "" }) => text.split(CELL_BREAK).map(foldText).join(BOUNDARY));
  /** @type {Map<number, number>} */
  const lastLineByFirst = new Map();
  let lineIndex = 0;
  let lineEnd = texts[0]?.length ?? 0;
  const lineIndexAt = (/** @type {number} */ position) => {
    while (position > lineEnd) lineEnd += texts[++lineIndex].length + 1;
    return lineIndex;
  };
  for (const { index, 0: match } of texts.join(BOUNDARY).matchAll(matcher)) {
    lastLineByFirst.set(lineIndexAt(index), lineIndexAt(index + Math.max(match.length - 1, 0)));
  }
  // A name that is not drawn, a state or an address is found on its own line.
  const wanted = foldText(JSON.stringify(phrase).slice(1, -1));
  lines.forEach(({ head, tail = "" }, position) => {
    if (!lastLineByFirst.has(position) && foldText(head.replace(/^\w+/, "") + tail).includes(wanted)) {
      lastLineByFirst.set(position, position);
    }
  });
  return lastLineByFirst;
}

/**
 * Gives a ref to the text that was found. A page may take a click anywhere, even where nothing shows that it does.
 * @param {Line} line
 * @param {string} phrase
 * @returns {Line}
 */
function withRefAtMatch(line, phrase) {
  if (line.element) return line;
  const findNodeWith = (/** @type {string} */ part) => line.nodes?.find(({ data }) => foldText(data).includes(part));
  const node = findNodeWith(foldText(phrase)) ?? findNodeWith(foldText(phrase).split(" ")[0]);
  return { ...line, element: node?.parentElement ?? undefined };
}

/**
 * Searches the outline for a text, and returns the requested range of matches, each with its context.
 * @param {{text: string, offset: number, limit: number}} request
 * @returns {{total: number, items: string[], frames: string[], partial?: string}}
 */
export function findLines({ text, offset, limit }) {
  if (!foldText(text)) throw new Fault("The text to find has no character that can be seen.");
  const lines = [...outline(document.documentElement)];
  const lastLineByFirst = matchingLines(lines, text);
  /** @type {[number, number][]} */
  const ranges = [];
  for (const [first, last] of [...lastLineByFirst].sort(([a], [b]) => a - b)) {
    if (first < (ranges.at(-1)?.[1] ?? 0)) continue;
    const [start, end] = contextRange(lines, first);
    ranges.push([start, Math.max(end, last + 1)]);
  }
  const items = ranges.slice(offset, offset + limit).map(([start, end]) => {
    const rangeLines = lines
      .slice(start, end)
      .map((line, lineOffset) => (lastLineByFirst.has(start + lineOffset) ? withRefAtMatch(line, text) : line));
    return rangeLines
      .map((line) => formatLine(line, -lines[start].depth))
      .join("")
      .trimEnd();
  });
  const frames = lines.flatMap(({ frame }) => frame ?? []);
  return { total: ranges.length, items, frames, partial: lines.find(({ note }) => note)?.note };
}
