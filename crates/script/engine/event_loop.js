// Runs the event loop, whose events are the responses to calls, and timers.

import { receiveMessage, jsonReplacer, sendMessage } from "./protocol.js";

/** @typedef {{id: number, value: unknown, error: string | null, code: string | null}} CallOutcome */

/** The server takes no more at once, so a call that waits for its response must find room behind them. */
const MAX_CALLS_IN_FLIGHT = 32;

let lastId = 0;
/** @type {Map<number, (response: CallOutcome) => void>} */
const inFlight = new Map();
/** @type {(() => void)[]} */
const queuedCalls = [];
/** @type {Map<number, {due: number, run: () => void}>} */
const timers = new Map();

/**
 * @param {CallOutcome} response
 * @param {Error} failure This is made at the call, so that its stack has the call's line.
 */
function unwrapResponse({ value, error, code }, failure) {
  if (error === null) return value;
  throw Object.assign(failure, { message: error }, code && { code });
}

/** @param {CallOutcome} response */
function settle(response) {
  inFlight.get(response.id)?.(response);
  inFlight.delete(response.id);
  queuedCalls.shift()?.();
}

/**
 * Makes a call, and blocks until its response has come.
 * @param {string} name
 * @param {unknown[]} args
 */
export function callDirect(name, args) {
  const id = ++lastId;
  sendMessage({ call: { id, function: name, args } });
  for (;;) {
    /** @type {CallOutcome} */
    const response = receiveMessage();
    if (response.id === id) return response.error === null ? response.value : unwrapResponse(response, new Error());
    settle(response);
  }
}

/**
 * Makes a call as soon as there is room for it.
 * @param {string} name
 * @param {unknown[]} args
 */
export async function callAsync(name, args) {
  const id = ++lastId;
  const failure = new Error();
  const isFull = inFlight.size >= MAX_CALLS_IN_FLIGHT;
  // The script may change what it gave before there is room for the call.
  const call = { id, function: name, args: isFull ? JSON.parse(JSON.stringify(args, jsonReplacer)) : args };
  const responded = new Promise((resolve) => {
    const send = () => {
      sendMessage({ call });
      inFlight.set(id, resolve);
    };
    if (isFull) queuedCalls.push(send);
    else send();
  });
  return unwrapResponse(await responded, failure);
}

/** @type {(repeats: boolean) => (run: (...values: unknown[]) => void, delay?: number, ...values: unknown[]) => number} */
const createTimerSetter =
  (repeats) =>
  (run, delay, ...values) => {
    const id = ++lastId;
    const schedule = () => timers.set(id, { due: performance.now() + (Number(delay) || 0), run: fire });
    const fire = () => {
      if (repeats) schedule();
      run(...values);
    };
    schedule();
    return id;
  };

const clearTimer = (/** @type {number} */ id) => void timers.delete(id);
export const timerFunctions = {
  setTimeout: createTimerSetter(false),
  setInterval: createTimerSetter(true),
  clearTimeout: clearTimer,
  clearInterval: clearTimer,
};

export const hasCallsInFlight = () => inFlight.size > 0;
export const hasTimers = () => timers.size > 0;

/** Waits for the next response or timer, and acts on it. */
export function handleNextEvent() {
  let firstId = 0;
  let due = Infinity;
  timers.forEach((timer, id) => {
    if (timer.due < due) {
      firstId = id;
      due = timer.due;
    }
  });
  const response = receiveMessage(firstId ? due - performance.now() : undefined);
  if (response) return settle(response);
  const timer = timers.get(firstId);
  timers.delete(firstId);
  timer?.run();
}
