// The event loop: calls that await their answers, and timers.

import { hear, spelled, tell } from "./host.js";

/** @typedef {{id: number, value: unknown, error: string | null, code: string | null}} Answer */

/** The server takes no more at once, so a call that waits for its answer must find room behind them. */
const MAX_IN_FLIGHT = 32;

let lastId = 0;
/** @type {Map<number, (answer: Answer) => void>} */
const inFlight = new Map();
/** @type {(() => void)[]} */
const unsent = [];
/** @type {Map<number, {due: number, run: () => void}>} */
const timers = new Map();

/**
 * @param {Answer} answer
 * @param {Error} failure Made at the call, so that it has that line.
 */
function valueOf({ value, error, code }, failure) {
  if (error === null) return value;
  throw Object.assign(failure, { message: error }, code && { code });
}

/** @param {Answer} answer */
function settle(answer) {
  inFlight.get(answer.id)?.(answer);
  inFlight.delete(answer.id);
  unsent.shift()?.();
}

/**
 * @param {string} name
 * @param {unknown[]} given
 */
export function callDirect(name, given) {
  const id = ++lastId;
  tell({ call: { id, function: name, given } });
  for (;;) {
    /** @type {Answer} */
    const answer = hear();
    if (answer.id === id) return answer.error === null ? answer.value : valueOf(answer, new Error());
    settle(answer);
  }
}

/**
 * @param {string} name
 * @param {unknown[]} given
 */
export async function callLater(name, given) {
  const [id, failure, isFull] = [++lastId, new Error(), inFlight.size >= MAX_IN_FLIGHT];
  // The script may change what it gave before there is room for the call.
  const call = { id, function: name, given: isFull ? JSON.parse(JSON.stringify(given, spelled)) : given };
  const answered = new Promise((resolve) => {
    const send = () => (tell({ call }), inFlight.set(id, resolve));
    if (isFull) unsent.push(send);
    else send();
  });
  return valueOf(await answered, failure);
}

/** @type {(repeats: boolean) => (run: (...values: unknown[]) => void, delay?: number, ...values: unknown[]) => number} */
const timerSetter =
  (repeats) =>
  (run, delay, ...values) => {
    const id = ++lastId;
    const set = () =>
      timers.set(id, { due: performance.now() + (Number(delay) || 0), run: () => (repeats && set(), run(...values)) });
    set();
    return id;
  };

const clearTimer = (/** @type {number} */ id) => void timers.delete(id);
export const timerFunctions = {
  setTimeout: timerSetter(false),
  setInterval: timerSetter(true),
  clearTimeout: clearTimer,
  clearInterval: clearTimer,
};

export const hasCallsInFlight = () => inFlight.size > 0;
export const hasTimers = () => timers.size > 0;

/** Waits for the next answer or timer, and acts on it. */
export function takeTurn() {
  let [firstId, due] = [0, Infinity];
  timers.forEach((timer, id) => timer.due < due && ([firstId, due] = [id, timer.due]));
  const answer = hear(firstId ? due - performance.now() : undefined);
  if (answer) return settle(answer);
  const timer = timers.get(firstId);
  timers.delete(firstId);
  timer?.run();
}
