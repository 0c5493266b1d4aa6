// Stands in for a model. It acts only on refs that its server has shown it, and counts its calls and what it reads.

import assert from "node:assert";

/** @typedef {(tool: string, values?: object) => Promise<string>} Call */
/** @typedef {{snapshot?: boolean, find?: string}} Reading Says how the page is to be read after an action. */
/** @typedef {{ref: string, name: string, value: string | boolean}} Field */

/**
 * Spells each step in one server's tools. A step returns its last reply.
 * @typedef {object} Dialect
 * @property {(call: Call, url: string, reading: Reading) => Promise<string>} open
 * @property {(call: Call, ref: string, reading: Reading) => Promise<string>} click
 * @property {(call: Call, fields: Field[]) => Promise<string>} fill
 */

/** @type {Dialect} */
export const GUICHET_TOOLS = {
  open: (call, url, { snapshot, find }) => call("navigate", { url, then_snapshot: snapshot, then_find: find }),
  click: (call, ref, { snapshot, find }) => call("click", { ref, then_snapshot: snapshot, then_find: find }),
  fill: (call, fields) =>
    call("fill_form", {
      fields: fields.map(({ ref, value }) => (typeof value === "string" ? { ref, value } : { ref, checked: value })),
    }),
};

/**
 * An action of Playwright MCP's saves its snapshot in a file, so reading the page is a call of its own.
 * @type {(call: Call, reply: string, reading: Reading) => Promise<string>}
 */
async function readWithPlaywright(call, reply, { snapshot, find }) {
  if (find) return call("browser_find", { text: find });
  return snapshot ? call("browser_snapshot") : reply;
}

/** @type {Dialect} */
export const PLAYWRIGHT_TOOLS = {
  open: async (call, url, reading) => readWithPlaywright(call, await call("browser_navigate", { url }), reading),
  click: async (call, target, reading) => readWithPlaywright(call, await call("browser_click", { target }), reading),
  fill: (call, fields) =>
    call("browser_fill_form", {
      fields: fields.map(({ ref, name, value }) => {
        return { target: ref, name, type: typeof value === "string" ? "textbox" : "checkbox", value: `${value}` };
      }),
    }),
};

export class Agent {
  calls = 0;
  characters = 0;
  /** @type {string[]} */
  #readings = [];
  #dialect;
  /** @type {Call} */
  #call;

  /**
   * @param {Call} call
   * @param {Dialect} dialect
   */
  constructor(call, dialect) {
    this.#dialect = dialect;
    this.#call = async (tool, values) => {
      const reply = await call(tool, values);
      this.calls++;
      this.characters += reply.length;
      return reply;
    };
  }

  /** @returns {string} */
  get lastReading() {
    return this.#readings[0];
  }

  /**
   * @param {string} url
   * @param {Reading} reading
   */
  async open(url, reading) {
    this.#readings.unshift(await this.#dialect.open(this.#call, url, reading));
  }

  /**
   * @param {string} element
   * @param {Reading} [reading]
   */
  async click(element, reading = {}) {
    this.#readings.unshift(await this.#dialect.click(this.#call, this.#refOf(element), reading));
  }

  /** @param {Record<string, string | boolean>} values */
  async fill(values) {
    const fields = Object.entries(values).map(([name, value]) => ({ ref: this.#refOf(name), name, value }));
    await this.#dialect.fill(this.#call, fields);
  }

  /**
   * Returns the ref on the latest line that holds `element`, or else on the nearest line above that one.
   * @param {string} element
   */
  #refOf(element) {
    for (const reading of this.#readings) {
      const lines = reading.slice(reading.lastIndexOf("\n", reading.indexOf("[ref="))).split("\n");
      const linesUpToIt = lines.slice(0, lines.findIndex((line) => line.includes(element)) + 1);
      const ref = [...linesUpToIt.join("\n").matchAll(/\[ref=(\w+)/g)].at(-1)?.[1];
      if (ref) return ref;
    }
    return assert.fail(`No ref for ${element} in:\n${this.lastReading}`);
  }
}
