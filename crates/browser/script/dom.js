// Reads the DOM as it is drawn, through shadow roots and slots. A form's fields can hide its properties and methods
// by name (DOM clobbering), so these functions go through the prototypes.

/** Reports a call that cannot be done. `message` is in our own words, and text from the page goes in `detail`. */
export class Fault extends Error {
  /**
   * @param {string} message
   * @param {{detail?: string, isPassing?: boolean, isAmbiguous?: boolean}} [extra] More fields for the server.
   *   `isPassing` means that a retry may succeed.
   */
  constructor(message, extra = {}) {
    super(message);
    this.extra = extra;
  }
}

/**
 * Reads a built-in property of a node. A form has a property for each of its fields, which hides the built-in one of
 * that name even in an isolated world.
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
 * Makes a faster `domProperty` for a property that a walk of the page reads on every node.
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
 * Maps each host to its closed shadow root. Only Chromium can find these roots, so the server passes them in.
 * @type {WeakMap<Element, ShadowRoot>}
 */
export const closedRoots = new WeakMap();

/**
 * Returns the element's open shadow root, or its closed one if the server has passed that in.
 * @type {(element: Element) => ShadowRoot | null}
 */
export const shadowRootOf = (element) => openRootOf(element) ?? closedRoots.get(element) ?? null;

/** @type {(root: ParentNode, selector: string) => Element[]} */
export const queryAll = (root, selector) => [...domProperty(root, "querySelectorAll").call(root, selector)];

/**
 * Caches the result of `compute` for each root until the running script yields, after which the page may change.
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
 * Returns a field's labels. The built-in `labels` is slow, because it walks the whole document for each field.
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
 * Returns the nodes that are drawn inside the element, which are its children in the flat tree.
 * @param {Element} element
 * @returns {Node[]}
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
 * Yields the element, and then each of its ancestors in the flat tree.
 * @param {Element | null} element
 * @returns {Generator<Element>}
 */
export function* selfAndAncestors(element) {
  for (; element; element = flatParentOf(element)) yield element;
}

/**
 * Returns the slot, parent or shadow host in which the element is drawn.
 * @param {Element} element
 * @returns {Element | null}
 */
function flatParentOf(element) {
  const parent = parentNodeOf(element);
  const closedRoot = parent instanceof Element ? closedRoots.get(parent) : undefined;
  const closedSlot = closedRoot && slotsByNode(closedRoot).get(element);
  const flatParent = closedSlot ?? slotOf(element) ?? parent;
  if (flatParent instanceof Element) return flatParent;
  return flatParent instanceof ShadowRoot ? flatParent.host : null;
}

/**
 * Tells whether `element` is `container` or is drawn inside it, across shadow roots and slots.
 * @type {(container: Element, element: Element | null) => boolean}
 */
export const containsDeep = (container, element) =>
  element === container || selfAndAncestors(element).some((ancestor) => ancestor === container);

/**
 * Tells whether the element or anything inside it can be drawn.
 * @param {Element} element
 * @param {CSSStyleDeclaration} style
 * @returns {boolean}
 */
export function isRendered(element, style) {
  return Element.prototype.checkVisibility.call(element) || style.display === "contents";
}

/**
 * Tells whether the element, or a child that overflows it, is drawn and has a size.
 * @param {Element} element
 * @returns {boolean}
 */
export function isVisible(element) {
  const { width, height } = boxOf(element);
  const hasSize = element instanceof SVGGeometryElement ? width > 0 || height > 0 : width > 0 && height > 0;
  if (hasSize) return Element.prototype.checkVisibility.call(element, { visibilityProperty: true });
  const { display, overflow } = getComputedStyle(element);
  return display !== "none" && overflow === "visible" && [...domProperty(element, "children")].some(isVisible);
}

/**
 * Tells whether the element is disabled, or lies in a disabled button or widget.
 * @param {Element} element
 * @returns {boolean}
 */
export function isDisabled(element) {
  for (let current = /** @type {Element | null} */ (element); current; current = flatParentOf(current)) {
    const selector = current === element ? ":disabled, [aria-disabled=true]" : "button:disabled, [aria-disabled=true]";
    if (matches(current, selector)) return true;
  }
  return false;
}

/**
 * Returns the element that has the focus, looking into shadow roots.
 * @returns {Element | null}
 */
export function focusedElement() {
  let element = document.activeElement;
  for (let inner = element; inner; inner = shadowRootOf(inner)?.activeElement ?? null) element = inner;
  return element;
}

/** @type {(text: string) => string} */
export const collapseWhitespace = (text) => text.replace(/\s+/g, " ").trim();

/**
 * Cuts a long text and adds an ellipsis, leaving no half of a surrogate pair.
 * @type {(text: string, maxLength: number) => string}
 */
export const truncate = (text, maxLength) =>
  text.length > maxLength ? `${text.slice(0, maxLength).toWellFormed()}…` : text;

/**
 * Makes a fault after which the server waits and tries again.
 * @type {(message: string, detail?: string) => Fault}
 */
export const retryableFault = (message, detail) => new Fault(message, { detail, isPassing: true });

/**
 * Listens on the window in the capture phase, ahead of any listener that the page adds later. `document.open()` removes
 * every listener, so callers call this again before each use.
 * @param {string} types The event types, separated by spaces.
 * @param {(event: Event) => void} listener
 */
export function addCaptureListeners(types, listener) {
  for (const type of types.split(" ")) addEventListener(type, listener, true);
}

/**
 * Keeps an event from the page's listeners and from its default action.
 * @param {Event} event
 */
export function cancelEvent(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}
