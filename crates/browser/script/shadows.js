// Finds a document's shadow roots.

import { boxOf, closedRoots, matches, shadowRootOf, tagOf } from "./dom.js";

const BUILT_IN_HOSTS = new Set(
  "article aside blockquote body div footer h1 h2 h3 h4 h5 h6 header main nav p section span".split(" "),
);
const MAX_HOSTS_AT_ONCE = 20_000;
/** Chromium describes one element in about the time in which it writes out the markup of this many. */
const ELEMENTS_PER_DESCRIPTION = 30;
/** Asking for the markup takes a turn of its own, which costs as much as this many descriptions. */
const DESCRIPTIONS_PER_TURN = 12;

/** @type {WeakSet<Element>} */
const checkedHosts = new WeakSet();
/** @type {Element[]} */
let deferredHosts = [];
/** @type {ShadowRoot[]} */
let seenRoots = [];

/**
 * Returns every shadow root below `root` that `getRoot` finds, including nested ones.
 * @param {ParentNode} root
 * @param {(host: Element) => ShadowRoot | null} [getRoot]
 * @returns {ShadowRoot[]}
 */
export function shadowRoots(root, getRoot = shadowRootOf) {
  /** @type {ShadowRoot[]} */
  const roots = [];
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_ELEMENT);
  while (walker.nextNode()) {
    const shadow = getRoot(/** @type {Element} */ (walker.currentNode));
    if (shadow) for (const found of [shadow, ...shadowRoots(shadow, getRoot)]) roots.push(found);
  }
  return roots;
}

/**
 * Returns the elements that may have a closed shadow root, for the server to ask Chromium about. If it is quicker to ask
 * whether the document has any such root, it returns the document, and keeps the elements for `takeDeferredHosts`.
 * @returns {Node[]}
 */
export function uncheckedHosts() {
  /** @type {Element[]} */
  const custom = [];
  /** @type {Element[]} */
  const builtIn = [];
  let elementCount = 0;
  seenRoots = shadowRoots(document, (element) => {
    elementCount++;
    const tag = tagOf(element);
    const isCustom = tag.includes("-");
    if (!isCustom && !BUILT_IN_HOSTS.has(tag)) return null;
    const shadow = shadowRootOf(element);
    if (!shadow && !checkedHosts.has(element)) (isCustom ? custom : builtIn).push(element);
    return shadow;
  });
  // A script may yet give a root to an element that is empty or not defined, so those are asked about each time.
  const isEmpty = (/** @type {Element} */ element) => !element.firstElementChild && !element.textContent.trim();
  const isWorthAsking = (/** @type {Element} */ element) => !isEmpty(element) || boxOf(element).height > 0;
  const hosts = [...custom.filter((element) => matches(element, ":defined")), ...builtIn.filter(isWorthAsking)];
  hosts.length = Math.min(hosts.length, MAX_HOSTS_AT_ONCE);
  for (const host of hosts) if (!isEmpty(host)) checkedHosts.add(host);
  const isMarkupQuicker = hosts.length > DESCRIPTIONS_PER_TURN + elementCount / ELEMENTS_PER_DESCRIPTION;
  deferredHosts = isMarkupQuicker ? hosts : [];
  return isMarkupQuicker ? [document] : hosts;
}

/**
 * Returns the roots that `uncheckedHosts` last came across. The server calls that before each reading, so this saves a walk.
 * @returns {ShadowRoot[]}
 */
export const lastSeenRoots = () => seenRoots;

/** @type {() => Element[]} */
export const takeDeferredHosts = () => deferredHosts.splice(0);

/**
 * Records a closed shadow root that the server has found.
 * @param {{node: ShadowRoot}} found
 */
export function introduceRoot({ node }) {
  closedRoots.set(node.host, node);
}
