// Serializes the result of the `evaluate` tool. It runs in the page's own world.

/**
 * Awaits a promise, calls a function, and writes the result as JSON, even where JSON has no form for a value.
 * @param {unknown} evaluated
 * @returns {Promise<string | undefined>}
 */
export async function resultAsJson(evaluated) {
  const awaited = await evaluated;
  const result = typeof awaited === "function" ? await awaited() : awaited;
  /** @type {unknown[]} */
  const ancestors = [];
  return JSON.stringify(result, function (_, value) {
    if (typeof value === "bigint" || typeof value === "symbol" || value instanceof Error) return String(value);
    if (typeof value !== "object" || value === null) return value;
    if (value instanceof Element) return `<${value.localName}${value.id ? ` id="${value.id}"` : ""}>`;
    if (value instanceof Node || value instanceof Window) return String(value);
    ancestors.length = ancestors.lastIndexOf(this) + 1;
    if (ancestors.includes(value)) return "[circular]";
    const isCollection = [Set, Map, NodeList, HTMLCollection].some((kind) => value instanceof kind);
    const serializable = isCollection ? [...value] : value;
    ancestors.push(value, serializable);
    return serializable;
  });
}
