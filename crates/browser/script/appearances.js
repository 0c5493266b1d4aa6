// Finds what an action has brought up, such as a menu or an alert. It examines what changed, never the whole page.

import {
  addCaptureListeners,
  attribute,
  boxOf,
  containsDeep,
  domProperty,
  focusedElement,
  matches,
  queryAll,
  selfAndAncestors,
  truncate,
} from "./dom.js";
import { codeEditorAround, isEdited } from "./editing.js";
import { formatLine } from "./lines.js";
import { outline } from "./outline.js";
import { describe, quote } from "./roles.js";

/** @import { Line } from "./groups.js" */

const LIVE_REGIONS = "[role=alert], [role=status], [aria-live]:not([aria-live=off]), output";
/** A change inside one of these elements is reported with all of that element. */
const REPORTED_WHOLE = `${LIVE_REGIONS}, [role=menu], [role=listbox]`;
const POPUP_ELEMENTS = `${REPORTED_WHOLE}, dialog, [popover], [role=dialog], [role=alertdialog], [role=tooltip]`;
const HIDING_CLASS = /(^|-)(hidden|hide|none)$/;
const SHOWING_CLASS = /(^|-)(show|shown|open|visible)$/;

const MAX_APPEARED_LINES = 20;
const MAX_APPEARED_LINE_LENGTH = 300;
/** More new content than this means that the page was redrawn, which is left to a snapshot. */
const MAX_PLAIN_LINES = 5;
const MAX_APPEARED_ROOTS = 8;
const MAX_WATCHED_CHANGES = 1000;
const MAX_NEIGHBOURS_PER_LEVEL = 24;
const WATCH_TIMEOUT_MS = 60_000;

/**
 * @typedef {object} AppearanceWatch
 * @property {number} deadline
 * @property {MutationRecord[]} changes
 * @property {Set<Element>} hidden The elements that were hidden before. A style sheet may show them with no mutation.
 * @property {Set<Element>} invalid The fields that a form has refused.
 */

/** @type {AppearanceWatch | undefined} */
let appearanceWatch;
let latestAction = 0;
let isActionUnderWay = false;

const appearanceObserver = new MutationObserver(recordChanges);

/**
 * Adds mutations to the watch, and stops observing once the watch is full or has expired.
 * @param {MutationRecord[]} changes
 */
function recordChanges(changes) {
  if (!appearanceWatch) return;
  const recorded = appearanceWatch.changes;
  recorded.push(...changes.slice(0, MAX_WATCHED_CHANGES - recorded.length));
  if (recorded.length === MAX_WATCHED_CHANGES || performance.now() > appearanceWatch.deadline) {
    appearanceObserver.disconnect();
  }
}

/**
 * Records a field that failed validation, or a popover that is about to toggle.
 * @param {Event} event
 */
function recordAppearanceEvent({ type, target }) {
  if (target instanceof Element) appearanceWatch?.[type === "invalid" ? "invalid" : "hidden"].add(target);
}

/** Discards the watch, and ends the current action. */
function stopAppearanceWatch() {
  appearanceObserver.disconnect();
  appearanceWatch = undefined;
  isActionUnderWay = false;
}

/**
 * Discards the previous action's watch when a new action begins.
 * @param {number} action The server's number for the action that is calling, or 0 for a call that is no action.
 */
export function noteAction(action) {
  if (action === 0 || action === latestAction) return;
  stopAppearanceWatch();
  latestAction = action;
  isActionUnderWay = true;
}

/** @type {(element: Element) => boolean} */
const isDisplayed = (element) => Element.prototype.checkVisibility.call(element, { visibilityProperty: true });

/**
 * Starts to record changes, and notes which elements near the target are hidden now.
 * @param {Element} target The element that is about to get input.
 */
export function watchAppearances(target) {
  if (!isActionUnderWay) return;
  const deadline = performance.now() + WATCH_TIMEOUT_MS;
  appearanceWatch ??= { deadline, changes: [], hidden: new Set(), invalid: new Set() };
  addCaptureListeners("invalid beforetoggle", recordAppearanceEvent);
  const attributeFilter = ["class", "style", "hidden", "open"];
  const options = { subtree: true, childList: true, characterData: true, attributeFilter, attributeOldValue: true };
  appearanceObserver.observe(document, options);
  appearanceObserver.observe(domProperty(target, "getRootNode").call(target), options);
  const controlled = document.getElementById(attribute(target, "aria-controls") ?? "");
  if (controlled && !isDisplayed(controlled)) appearanceWatch.hidden.add(controlled);
  let childOnPath;
  for (const ancestor of selfAndAncestors(target)) {
    recordHiddenDescendants(ancestor, childOnPath, appearanceWatch.hidden);
    childOnPath = ancestor;
  }
}

/**
 * Adds hidden elements under `ancestor` to `hidden`. It examines a bounded number, beginning just after `childOnPath`.
 * @param {Element} ancestor
 * @param {Element | undefined} childOnPath The child that leads to the target, which is skipped.
 * @param {Set<Element>} hidden
 */
function recordHiddenDescendants(ancestor, childOnPath, hidden) {
  const starts = [
    childOnPath && domProperty(childOnPath, "nextElementSibling"),
    domProperty(ancestor, "lastElementChild"),
  ];
  const queue = new Set([...starts, domProperty(ancestor, "firstElementChild")].filter((element) => !!element));
  let count = 0;
  for (const element of queue) {
    if (++count > MAX_NEIGHBOURS_PER_LEVEL) return;
    const next = domProperty(element, "nextElementSibling");
    if (next) queue.add(next);
    if (element === childOnPath) continue;
    const child = domProperty(element, "firstElementChild");
    if (!isDisplayed(element)) hidden.add(element);
    else if (child) queue.add(child);
  }
}

/**
 * Tells whether the attribute's old value shows that the element was hidden.
 * @param {MutationRecord} change
 * @param {Element} element
 * @returns {boolean}
 */
function wasHiddenBefore({ attributeName, oldValue }, element) {
  if (attributeName === "hidden") return oldValue !== null;
  if (attributeName === "open") return oldValue === null && matches(element, "dialog");
  if (attributeName === "style") return /display:\s*none|visibility:\s*hidden/.test(oldValue ?? "");
  const before = new Set(oldValue?.split(/\s+/));
  const now = new Set(domProperty(element, "classList"));
  const isShowing = matches(element, POPUP_ELEMENTS) || isFloating(element);
  return (
    [...before.difference(now)].some((name) => HIDING_CLASS.test(name)) ||
    (isShowing && [...now.difference(before)].some((name) => SHOWING_CLASS.test(name)))
  );
}

/**
 * Tells whether the element is positioned over the page. A library may wrap its popup in an element or two.
 * @param {Element} element
 * @param {number} [depth]
 * @returns {boolean}
 */
function isFloating(element, depth = 2) {
  if (/absolute|fixed/.test(getComputedStyle(element).position)) return true;
  const onlyChild = domProperty(element, "childElementCount") === 1 ? domProperty(element, "firstElementChild") : null;
  return depth > 0 && onlyChild !== null && isFloating(onlyChild, depth - 1);
}

/**
 * Returns the elements that are displayed and lie inside none of the others, leaving out an editor's own text.
 * @param {Iterable<Element>} elements
 * @returns {Element[]}
 */
function outermostDisplayed(elements) {
  const showsContent = (/** @type {Element} */ element) =>
    isDisplayed(element) && getComputedStyle(element).contentVisibility !== "hidden";
  const shown = new Set([...elements].filter(showsContent));
  const isWithinAnother = (/** @type {Element} */ element) =>
    selfAndAncestors(element).some((ancestor) => ancestor !== element && shown.has(ancestor));
  const isEditorText = (/** @type {Element} */ element) =>
    !matches(element, POPUP_ELEMENTS) &&
    (isEdited(domProperty(element, "parentElement")) || !!codeEditorAround(element));
  return [...shown].filter((element) => !isWithinAnother(element) && !isEditorText(element));
}

/**
 * Sorts the elements that a watch has seen by what happened to them. An `added` element has replaced nothing.
 * @param {AppearanceWatch} watch
 * @returns {{revealed: Set<Element>, changed: Set<Element>, added: Set<Element>}}
 */
function classifyChanges({ changes, hidden }) {
  const revealed = new Set(hidden);
  const changed = new Set();
  const added = new Set();
  const redrawn = new Set(changes.filter((change) => change.removedNodes.length > 0).map(({ target }) => target));
  for (const change of changes) {
    const { target, type } = change;
    const element = target instanceof Element ? target : target.parentElement;
    if (element && type === "attributes" && wasHiddenBefore(change, element)) revealed.add(element);
    if (element && type === "characterData") changed.add(element);
    for (const node of [...change.addedNodes].slice(0, MAX_WATCHED_CHANGES - changed.size)) {
      const changedElement = node instanceof Element ? node : element;
      if (changedElement) changed.add(changedElement);
      if (
        changedElement &&
        !redrawn.has(target) &&
        (changedElement === node || changedElement.childNodes.length === 1)
      ) {
        added.add(changedElement);
      }
    }
  }
  return { revealed, changed, added };
}

/**
 * Returns the popups, the plain content and the invalid fields that have appeared since the watch began.
 * @param {AppearanceWatch} watch
 * @returns {{popups: Element[], plain: Element[], invalid: Element[]}}
 */
function findAppearances(watch) {
  const { revealed, changed, added } = classifyChanges(watch);
  const relatedPopups = [...changed].flatMap(
    (element) => Element.prototype.closest.call(element, REPORTED_WHOLE) ?? queryAll(element, POPUP_ELEMENTS),
  );
  const changedPopups = [...changed].filter((element) => matches(element, POPUP_ELEMENTS));
  const addedRoots = added.size > MAX_APPEARED_ROOTS * 4 ? [] : outermostDisplayed(added);
  const reportedRoots = addedRoots.length > MAX_APPEARED_ROOTS ? [] : addedRoots;
  const floating = reportedRoots.filter((element) => isFloating(element) && !matches(element, "[role=row]"));
  // An announcement that is only for a screen reader repeats what the page shows.
  const isForSightedUsers = (/** @type {Element} */ element) =>
    !matches(element, LIVE_REGIONS) || boxOf(element).width > 1;
  const popups = outermostDisplayed([...changedPopups, ...relatedPopups, ...floating, ...revealed]).filter(
    isForSightedUsers,
  );
  const plain = reportedRoots.filter(
    (element) => isForSightedUsers(element) && !popups.some((popup) => containsDeep(popup, element)),
  );
  // Chromium gives the focus to the field whose message it shows.
  const invalid = [...watch.invalid].filter((field) => field === focusedElement());
  return { popups, plain: plain.filter((element) => !popups.some((popup) => containsDeep(element, popup))), invalid };
}

/** @typedef {{lines: string[], isCut: boolean}} Appearances The lines have the format of a snapshot. */

/**
 * Returns what has appeared so far, or null if a line needs a ref, which only `takeAppearances` may give out.
 * @returns {Appearances | null}
 */
export function peekAppearances() {
  const lines = appearedLines();
  return lines.some(({ element }) => element) ? null : formatAppearances(lines);
}

/**
 * Returns what has appeared, and ends the watch.
 * @returns {Appearances}
 */
export function takeAppearances() {
  const lines = appearedLines();
  stopAppearanceWatch();
  return formatAppearances(lines);
}

/**
 * Returns the outline of what has appeared.
 * @returns {Line[]}
 */
function appearedLines() {
  if (!appearanceWatch) return [];
  recordChanges(appearanceObserver.takeRecords());
  const { popups, plain, invalid } = findAppearances(appearanceWatch);
  /** @type {(roots: Element[], maxLines: number) => Line[]} */
  const linesOfRoots = (roots, maxLines) => [...roots.values().flatMap(outline).take(maxLines)];
  const invalidLines = invalid.map((element) => {
    const tail = ` is invalid: ${quote(String(Reflect.get(element, "validationMessage")))}`;
    return { depth: 0, head: describe(element), element, tail };
  });
  const plainLines = linesOfRoots(plain, MAX_PLAIN_LINES + 1);
  return [
    ...invalidLines,
    ...linesOfRoots(popups, MAX_APPEARED_LINES + 1),
    ...(plainLines.length > MAX_PLAIN_LINES ? [] : plainLines),
  ];
}

/**
 * Formats the lines, and limits their number and length.
 * @param {Line[]} allLines
 * @returns {Appearances}
 */
function formatAppearances(allLines) {
  const lines = allLines.slice(0, MAX_APPEARED_LINES).map((line) => formatLine(line, 1).trimEnd());
  // A line with a ref is bounded by its parts, and must keep that ref.
  const truncateLine = (/** @type {string} */ line) =>
    line.includes("[ref=") ? line : truncate(line, MAX_APPEARED_LINE_LENGTH);
  return { lines: lines.map(truncateLine), isCut: allLines.length > MAX_APPEARED_LINES };
}
