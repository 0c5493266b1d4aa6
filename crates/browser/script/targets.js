// Finds the element that a ref or a selector names.

import { Fault, domProperty, matches, retryableFault, selfAndAncestors } from "./dom.js";
import { fingerprintEnclosingRow, isRowReused, refreshFingerprint } from "./rows.js";
import { shadowRoots } from "./shadows.js";

/** @import { RowFingerprint } from "./rows.js" */
/** @typedef {{ref?: string | null, selector?: string | null}} Target */

/** @type {Map<string, {element: WeakRef<Element>, fingerprint?: RowFingerprint}>} */
const elementsByRef = new Map();
/** @type {WeakMap<Element, string>} */
const refsByElement = new WeakMap();
const refFinalizer = new FinalizationRegistry((/** @type {string} */ ref) => elementsByRef.delete(ref));

/** Holds the last ref number given out in the whole conversation. The server passes it in, and takes it back. */
export const refCount = { last: 0 };

/**
 * Returns the element's ref. It gives out a new one if the element has none, or if its row now shows another item.
 * @param {Element} element
 * @returns {string}
 */
export function refOf(element) {
  const existingRef = refsByElement.get(element);
  if (existingRef && resolveRef(existingRef)) return existingRef;
  const ref = `e${++refCount.last}`;
  refsByElement.set(element, ref);
  elementsByRef.set(ref, { element: new WeakRef(element), fingerprint: fingerprintEnclosingRow(element) });
  refFinalizer.register(element, ref);
  return ref;
}

/**
 * Returns the element that a ref names. It forgets a ref whose row now shows another item.
 * @param {string} ref
 * @returns {Element | undefined}
 */
function resolveRef(ref) {
  const known = elementsByRef.get(ref);
  const element = known?.element.deref();
  if (!element || !isRowReused(known?.fingerprint, element)) return element;
  elementsByRef.delete(ref);
  return undefined;
}

/**
 * Returns a function to call after typing in the field, so that the refs in its row stay valid.
 * @param {Element} field
 * @returns {() => void}
 */
export function prepareRowRefresh(field) {
  const fingerprint = fingerprintEnclosingRow(field);
  const ref = refsByElement.get(field) ?? "";
  const refFingerprint = resolveRef(ref) && elementsByRef.get(ref)?.fingerprint;
  return () => {
    refreshFingerprint(fingerprint);
    refreshFingerprint(refFingerprint);
  };
}

/**
 * Returns the matches of a selector in the document and in its open shadow roots.
 * @param {string} selector
 * @returns {Element[]}
 */
export function selectAll(selector) {
  const roots = shadowRoots(document, (host) => domProperty(host, "shadowRoot"));
  try {
    const found = [document, ...roots].flatMap((root) => [...root.querySelectorAll(selector)]);
    return found.length > 0 ? found : selectAcrossShadowRoots(selector, roots);
  } catch {
    throw new Fault("The selector is not valid CSS. To name an element by its text, use its ref from snapshot.");
  }
}

/**
 * Reads `my-card button` as a person means it: the last step may lie in a shadow root of what comes before.
 * @param {string} selector
 * @param {ShadowRoot[]} roots
 * @returns {Element[]}
 */
function selectAcrossShadowRoots(selector, roots) {
  const steps = selector.match(/(?:\\.|\[[^\]]*\]|\([^)]*\)|[^\s>])+/g) ?? [];
  if (roots.length === 0 || steps.length < 2 || steps.some((step) => /^[+~]$|,$/.test(step))) return [];
  const candidates = [document, ...roots].flatMap((root) => [...root.querySelectorAll(steps.join(","))]);
  /** @type {Element[] | undefined} */
  let found;
  for (const step of steps) {
    const previousMatches = found && new Set(found);
    const isInside = (/** @type {Element} */ element) =>
      !previousMatches ||
      selfAndAncestors(element).some((ancestor) => ancestor !== element && previousMatches.has(ancestor));
    found = candidates.filter((element) => matches(element, step) && isInside(element));
  }
  return found?.filter((element) => domProperty(element, "getRootNode").call(element) !== document) ?? [];
}

/**
 * Returns the elements that a target names, and throws if there are none.
 * @param {Target} target
 * @returns {Element[]}
 */
export function findAll({ ref, selector }) {
  if (ref) {
    const element = resolveRef(ref);
    if (element && domProperty(element, "isConnected")) return [element];
    throw new Fault(
      "The element with that ref is no longer on the page, or its row now shows something else. Call snapshot for the present refs.",
    );
  }
  const found = selectAll(selector ?? "");
  if (found.length > 0) return found;
  throw retryableFault("No element matches the selector. Call snapshot to see what is on the page.");
}

/**
 * Returns the element that a target names, and throws unless there is exactly one.
 * @param {Target} target
 * @returns {Element}
 */
export function findOne(target) {
  const found = findAll(target);
  if (found.length === 1) return found[0];
  const message = `The selector matches ${found.length} elements, so nothing was done. Give the ref of one.`;
  throw new Fault(message, { isAmbiguous: true });
}

/**
 * Returns the element that a target names, or the whole page if the target is empty.
 * @param {Target} target
 * @returns {Element}
 */
export function findScope(target) {
  return target.ref || target.selector ? findOne(target) : document.documentElement;
}

/** @type {WeakMap<Element, string>} */
export const framesByOwner = new WeakMap();
/** @type {Map<string, WeakRef<Element>>} */
export const ownersByFrame = new Map();

/**
 * Records which frame an element holds.
 * @param {{node: Element, frame: string}} pair An `iframe`, and Chromium's id for the frame in it.
 */
export function introduceFrame({ node: owner, frame }) {
  framesByOwner.set(owner, frame);
  ownersByFrame.set(frame, new WeakRef(owner));
}
