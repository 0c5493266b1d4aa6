// Asks page_world.js what our world cannot see. An event reaches it at once, and the page can lie only about itself.

import { cancelEvent, domProperty, memoizeForTask, selfAndAncestors, tagOf } from "./dom.js";

/** Sending an event costs as much as examining ten elements, so one probe asks about many. */
const ELEMENTS_PER_PROBE = 128;

/**
 * Sends a question about an element to the page's world, and returns the answer if one comes.
 * @param {Element} element
 * @param {string} type
 * @param {number} [detail]
 * @returns {string | undefined}
 */
function probe(element, type, detail) {
  /** @type {unknown} */
  let answer;
  const onAnswer = (/** @type {Event} */ event) => {
    answer = /** @type {CustomEvent} */ (event).detail;
    cancelEvent(event);
  };
  addEventListener("guichet:answer", onAnswer, true);
  EventTarget.prototype.dispatchEvent.call(element, new CustomEvent(type, { detail, composed: true }));
  removeEventListener("guichet:answer", onAnswer, true);
  return typeof answer === "string" ? answer : undefined;
}

const knownListeners = memoizeForTask(() => /** @type {Map<Node, boolean>} */ (new Map()));

/**
 * Tells whether the page has a listener for clicks on this very element.
 * @param {Element} element
 * @returns {boolean}
 */
export function listensForClicks(element) {
  const known = knownListeners(document);
  if (!known.has(element)) {
    const root = domProperty(element, "getRootNode").call(element);
    // A walk that begins at a leaf, as the report of a changed text does, ends there too.
    const count = known.size === 0 && !domProperty(element, "firstElementChild") ? 1 : ELEMENTS_PER_PROBE;
    // From outside a closed shadow root, the question would seem to be about its host.
    const digits = isInClosedRoot(root) ? "" : (probe(element, "guichet:listeners", count) ?? "");
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_ELEMENT);
    walker.currentNode = element;
    for (let index = 0; index < count; index++) {
      known.set(walker.currentNode, digits[index] === "1");
      if (!walker.nextNode()) break;
    }
  }
  return known.get(element) === true;
}

/**
 * Tells whether the page may notice each key that is pressed in the field. Where that cannot be told, it may.
 * @param {Element} field
 * @returns {boolean}
 */
export function listensForKeys(field) {
  return selfAndAncestors(field).some(mayHideListeners) || probe(field, "guichet:keys") !== "0";
}

/**
 * Tells whether the page may notice that the focus comes to the element or leaves it.
 * @param {Element} element
 * @returns {boolean}
 */
export function listensForFocus(element) {
  return selfAndAncestors(element).some(mayHideListeners) || probe(element, "guichet:focus") !== "0";
}

/**
 * Tells whether the element lies in a closed shadow root, or is a component that may have one.
 * @param {Element} element
 * @returns {boolean}
 */
function mayHideListeners(element) {
  const mayHaveClosedRoot = tagOf(element).includes("-") && !domProperty(element, "shadowRoot");
  return mayHaveClosedRoot || isInClosedRoot(domProperty(element, "getRootNode").call(element));
}

/**
 * Tells whether the root, or a root around it, is a closed shadow root.
 * @param {Node} root
 * @returns {boolean}
 */
function isInClosedRoot(root) {
  return root instanceof ShadowRoot && (root.mode === "closed" || isInClosedRoot(root.host.getRootNode()));
}

/**
 * Returns the text in a code editor's model, if the page's world can reach that.
 * @param {Element} editor
 * @returns {string | undefined}
 */
export function modelTextOf(editor) {
  return probe(editor, "guichet:editor");
}
