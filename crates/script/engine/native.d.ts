/** What engine.rs gives the prelude. A script cannot reach it. */
declare const native: {
  send(line: string): void;
  /** Nothing, if no line comes in time. */
  receive(milliseconds: number | undefined): string | undefined;
  exit(): never;
  evaluate(source: string, name: string): any;
  mayHoldLongNumber(json: string): boolean;
  readUrl(given: string, base: string | undefined, part: string, value: string): string | undefined;
  readQuery(query: string): [string, string][];
  addressSource: string;
};

declare const performance: { now(): number };
