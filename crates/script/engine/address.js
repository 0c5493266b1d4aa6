// Defines `URL` and `URLSearchParams`, which QuickJS lacks and a crawl needs. The parsing is done in urls.rs.

/** @typedef {[string, string]} Pair */

/** @type {(text: string) => string} */
const encodeFormPart = (text) =>
  encodeURIComponent(text.toWellFormed())
    .replace(/[!'()~]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`)
    .replaceAll("%20", "+");

export class URLSearchParams {
  /** @type {() => Pair[]} */
  #read;
  /** @type {(pairs: Pair[]) => void} */
  #write;

  /** @param {string | Iterable<Pair> | Record<string, unknown> | URL} [input] The parameters of a `URL` stay tied to it. */
  constructor(input = "") {
    const parse = (/** @type {string} */ query) => native.parseQuery(query.replace(/^\?/, ""));
    if (input instanceof URL) {
      this.#read = () => parse(Reflect.get(input, "search"));
      this.#write = (pairs) => Reflect.set(input, "search", new URLSearchParams(pairs));
      return;
    }
    const entries =
      typeof input === "string" ? parse(input) : Symbol.iterator in input ? [...input] : Object.entries(input);
    /** @type {Pair[]} */
    let pairs = entries.map(([name, value]) => [String(name), String(value)]);
    this.#read = () => pairs;
    this.#write = (changed) => (pairs = changed);
  }

  /** @type {(name: string) => string[]} */
  getAll = (name) => this.#read().flatMap(([key, value]) => (key === name ? [value] : []));
  /** @type {(name: string) => string | null} */
  get = (name) => this.getAll(name)[0] ?? null;
  /** @type {(name: string) => boolean} */
  has = (name) => this.getAll(name).length > 0;
  /** @type {(name: string, value: unknown) => void} */
  append = (name, value) => this.#write([...this.#read(), [name, String(value)]]);
  /** @type {(name: string) => void} */
  delete = (name) => this.#write(this.#read().filter(([key]) => key !== name));
  /** @type {(visit: (value: string, name: string) => void) => void} */
  forEach = (visit) => this.#read().forEach(([name, value]) => visit(value, name));
  sort = () => this.#write(this.#read().toSorted(([a], [b]) => Number(a > b) - Number(a < b)));
  entries = () => this.#read().values();
  keys = () => this.entries().map(([name]) => name);
  values = () => this.entries().map(([, value]) => value);
  [Symbol.iterator] = this.entries;

  /**
   * @param {string} name
   * @param {unknown} value
   */
  set(name, value) {
    const pairs = this.#read();
    const index = this.has(name) ? pairs.findIndex(([key]) => key === name) : pairs.length;
    this.#write(pairs.filter(([key]) => key !== name).toSpliced(index, 0, [name, String(value)]));
  }

  get size() {
    return this.#read().length;
  }

  toString() {
    return this.#read()
      .map((pair) => pair.map(encodeFormPart).join("="))
      .join("&");
  }
}

export class URL {
  /** @type {Record<string, string>} */
  #parts = {};

  /**
   * @param {unknown} input
   * @param {unknown} [base]
   */
  constructor(input, base) {
    this.#read(input, base);
  }

  /** @type {(input: unknown, base?: unknown, part?: string, value?: unknown) => void} */
  #read = (input, base, part = "", value = "") => {
    const parts = native.parseUrl(String(input).toWellFormed(), base?.toString(), part, String(value).toWellFormed());
    if (!parts) throw new TypeError(`Invalid URL: ${part ? value : input}`);
    this.#parts = JSON.parse(parts);
  };

  static {
    for (const part of "href origin protocol username password host hostname port pathname search hash".split(" ")) {
      Object.defineProperty(URL.prototype, part, {
        /** @this {URL} */
        get() {
          return this.#parts[part];
        },
        /** @this {URL} */
        set(value) {
          this.#read(this, undefined, part, value);
        },
      });
    }
  }

  /** @type {(input: unknown, base?: unknown) => URL | null} */
  static parse = (input, base) => (URL.canParse(input, base) ? new URL(input, base) : null);
  /** @type {(input: unknown, base?: unknown) => boolean} */
  static canParse = (input, base) => Boolean(native.parseUrl(String(input).toWellFormed(), base?.toString(), "", ""));

  get searchParams() {
    return new URLSearchParams(this);
  }

  toString() {
    return this.#parts.href;
  }

  toJSON() {
    return this.#parts.href;
  }
}
