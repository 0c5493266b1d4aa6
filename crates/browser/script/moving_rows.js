// Keeps the readers from seeing a grid halfway through a sort or a filter.

import { matches, queryAll } from "./dom.js";
import { nextFrame } from "./rest.js";
import { lastSeenRoots } from "./shadows.js";

const INDEXED_ROW = "[aria-rowindex]";
const MOVING_ROWS_TIMEOUT_MS = 1000;
/** A page that was stalled past the time limit still gets this many frames in which to remove its old rows. */
const MIN_FRAMES = 4;
const MOVING_PROPERTIES = ["transform", "translate", "top", "opacity"];

/**
 * Holds the rows that stayed transparent through a whole wait, such as a grid's spare ones.
 * @type {WeakSet<Element>}
 */
const spareRows = new WeakSet();

/** @type {(row: Element) => boolean} */
const isTransparent = (row) => getComputedStyle(row).opacity === "0";

/**
 * Tells whether an animation slides or fades a row that has an index.
 * @param {Animation} animation
 * @returns {boolean}
 */
function movesRow({ effect, playState }) {
  if (playState !== "running" || !(effect instanceof KeyframeEffect) || !effect.target) return false;
  // An endless animation is a placeholder's pulse, and no move.
  if (!matches(effect.target, INDEXED_ROW) || effect.getComputedTiming().endTime === Infinity) return false;
  return effect.getKeyframes().some((keyframe) => MOVING_PROPERTIES.some((property) => property in keyframe));
}

/**
 * Tells whether a row slides or fades. A row that cannot be seen is about to fade in, or to be removed.
 * @param {Document | ShadowRoot} root
 * @returns {boolean}
 */
function hasMovingRows(root) {
  const rows = queryAll(root, INDEXED_ROW);
  if (rows.length === 0) return false;
  return root.getAnimations().some(movesRow) || rows.some((row) => !spareRows.has(row) && isTransparent(row));
}

/**
 * Waits until a grid's rows have reached their places. A row that is on its way out keeps the index that it had, which
 * may by now be another row's.
 * @returns {Promise<void>}
 */
export async function waitForMovingRows() {
  const deadline = performance.now() + MOVING_ROWS_TIMEOUT_MS;
  const roots = [document, ...lastSeenRoots()];
  for (let frames = 0; roots.some(hasMovingRows); frames++) {
    if (performance.now() > deadline && frames >= MIN_FRAMES) {
      for (const row of roots.flatMap((root) => queryAll(root, INDEXED_ROW)).filter(isTransparent)) spareRows.add(row);
      return;
    }
    await nextFrame();
  }
}
