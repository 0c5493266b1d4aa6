/** src/engine/mod.rs gives this object to the prelude. A script cannot reach it. */
declare const native: {
  send(line: string): void;
  /** Gives nothing if no line comes in time. */
  receive(timeoutMs: number | undefined): string | undefined;
  exit(): never;
  evaluate(source: string, fileName: string): any;
  mayHoldLongNumber(json: string): boolean;
  parseUrl(input: string, base: string | undefined, part: string, value: string): string | undefined;
  parseQuery(query: string): [string, string][];
  urlClassesSource: string;
};

declare const performance: { now(): number };
