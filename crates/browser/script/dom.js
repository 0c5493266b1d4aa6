// Reads the DOM as it is drawn: through shadow roots and slots, and past names that a form's fields have taken.

/** A call that cannot be done. `message` is in our own words; what comes from the page goes in `detail`. */
export class Fault extends Error {
  /**
   * @param {string} message
   * @param {{detail?: string, isPassing?: boolean, isAmbiguous?: boolean}} [extra] `isPassing` if waiting may help.
   */
  constructor(message, extra = {}) {
    super(message);
    this.extra = extra;
  }
}

/**
 * A form has a property for each of its fields, which hides the real one even in our world.
 * @template {Node} T
 * @template {keyof T} K
 * @param {T} node
 * @param {K} key
 * @returns {T[K]}
 */
export function domProperty(node, key) {
  return Reflect.get(Object.getPrototypeOf(node), key, node);
}

/**
 * As `domProperty`, and quicker, for what a walk of the page reads of every node.
 * @template {Node} T
 * @template {keyof T} K
 * @param {T} prototype
 * @param {K} key
 * @returns {(node: T) => T[K]}
 */
function nativeGetter(prototype, key) {
  const get = /** @type {() => T[K]} */ (Object.getOwnPropertyDescriptor(prototype, key)?.get);
  return (node) => get.call(node);
}

const firstChildOf = nativeGetter(Node.prototype, "firstChild");
const nextSiblingOf = nativeGetter(Node.prototype, "nextSibling");
const parentNodeOf = nativeGetter(Node.prototype, "parentNode");
const openRootOf = nativeGetter(Element.prototype, "shadowRoot");
const slotOf = nativeGetter(Element.prototype, "assignedSlot");
export const tagOf = nativeGetter(Element.prototype, "localName");

/** @type {(element: Element, name: string) => string | null} */
export const attribute = (element, name) => Element.prototype.getAttribute.call(element, name);

/** @type {(element: Element, selector: string) => boolean} */
export const matches = (element, selector) => Element.prototype.matches.call(element, selector);

/** @type {(element: Element, selector: string) => Element | null} */
export const closest = (element, selector) => Element.prototype.closest.call(element, selector);

/** @type {(element: Element) => DOMRect} */
export const boxOf = (element) => Element.prototype.getBoundingClientRect.call(element);

/**
 * By host. Only Chromium can find them, and the server brings them here.
 * @type {WeakMap<Element, ShadowRoot>}
 */
export const closedRoots = new WeakMap();

/** @type {(element: Element) => ShadowRoot | null} */
export const shadowRootOf = (element) => openRootOf(element) ?? closedRoots.get(element) ?? null;

/** @type {(root: ParentNode, selector: string) => Element[]} */
export const queryAll = (root, selector) => [...domProperty(root, "querySelectorAll").call(root, selector)];

/**
 * Keeps what `compute` gives for each root until the present task ends, after which the page may change it.
 * @template {ParentNode} Root
 * @template T
 * @param {(root: Root) => T} compute
 * @returns {(root: Root) => T}
 */
export function memoizeForTask(compute) {
  /** @type {Map<Root, T>} */
  const cache = new Map();
  return (root) => {
    if (cache.size === 0) queueMicrotask(() => cache.clear());
    if (!cache.has(root)) cache.set(root, compute(root));
    return /** @type {T} */ (cache.get(root));
  };
}

const labelsByControl = memoizeForTask((root) =>
  Map.groupBy(queryAll(root, "label"), (label) => (label instanceof HTMLLabelElement ? label.control : null)),
);

/**
 * As `labels`, which walks the whole document for each field that is asked.
 * @param {Element} field
 * @returns {Element[]}
 */
export function labelsOf(field) {
  const root = /** @type {ParentNode} */ (domProperty(field, "getRootNode").call(field));
  return labelsByControl(root).get(/** @type {HTMLElement} */ (field)) ?? [];
}

const slotsByNode = memoizeForTask((root) => {
  const slots = [...root.querySelectorAll("slot")];
  return new Map(slots.flatMap((slot) => slot.assignedNodes().map((node) => [node, slot])));
});

/**
 * @param {Element} element
 * @returns {Node[]} The nodes that are drawn inside it.
 */
export function flatChildrenOf(element) {
  if (element instanceof HTMLSlotElement && element.assignedNodes().length > 0) return element.assignedNodes();
  if (element instanceof HTMLDetailsElement && !element.open) {
    return [...element.querySelectorAll(":scope > summary")].slice(0, 1);
  }
  const children = [];
  for (let child = firstChildOf(shadowRootOf(element) ?? element); child; child = nextSiblingOf(child)) {
    children.push(child);
  }
  return children;
}

/**
 * @param {Element | null} element
 * @returns {Generator<Element>} The element, then each that it is drawn inside.
 */
export function* selfAndAncestors(element) {
  for (; element; element = flatParentOf(element)) yield element;
}

/**
 * @param {Element} element
 * @returns {Element | null}
 */
function flatParentOf(element) {
  const parent = parentNodeOf(element);
  const closedRoot = parent instanceof Element ? closedRoots.get(parent) : undefined;
  const closedSlot = closedRoot && slotsByNode(closedRoot).get(element);
  const flatParent = closedSlot ?? slotOf(element) ?? parent;
  return flatParent instanceof Element ? flatParent : flatParent instanceof ShadowRoot ? flatParent.host : null;
}

/** @type {(container: Element, element: Element | null) => boolean} */
export const containsDeep = (container, element) =>
  selfAndAncestors(element).some((ancestor) => ancestor === container);

/**
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @returns {boolean} Whether it or anything inside it can be drawn.
 */
export function isRendered(element, style) {
  return Element.prototype.checkVisibility.call(element) || style.display === "contents";
}

/** @param {Element} element */
export function isVisible(element) {
  const { width, height } = boxOf(element);
  const hasSize = element instanceof SVGGeometryElement ? width > 0 || height > 0 : width > 0 && height > 0;
  if (hasSize) return Element.prototype.checkVisibility.call(element, { visibilityProperty: true });
  const { display, overflow } = getComputedStyle(element);
  return display !== "none" && overflow === "visible" && [...domProperty(element, "children")].some(isVisible);
}

/** @param {Element} element */
export function isDisabled(element) {
  for (let current = /** @type {Element | null} */ (element); current; current = flatParentOf(current)) {
    if (
      matches(
        current,
        current === element ? ":disabled, [aria-disabled=true]" : "button:disabled, [aria-disabled=true]",
      )
    ) {
      return true;
    }
  }
  return false;
}

/** @returns {Element | null} */
export function focusedElement() {
  let element = document.activeElement;
  for (let inner = element; inner; inner = shadowRootOf(inner)?.activeElement ?? null) element = inner;
  return element;
}

/** @type {(text: string) => string} */
export const collapseWhitespace = (text) => text.replace(/\s+/g, " ").trim();

/** @type {(text: string, maxLength: number) => string} */
export const truncate = (text, maxLength) =>
  text.length > maxLength ? `${text.slice(0, maxLength).toWellFormed()}…` : text;

/** @type {(message: string, detail?: string) => Fault} */
export const retryableFault = (message, detail) => new Fault(message, { detail, isPassing: true });

/**
 * Listens before the page does, if it is called before the page's scripts. `document.open()` removes every listener,
 * so it is called again before each use.
 * @param {string} types
 * @param {(event: Event) => void} listener
 */
export function addCaptureListeners(types, listener) {
  for (const type of types.split(" ")) addEventListener(type, listener, true);
}

/** @param {Event} event */
export function cancelEvent(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}
