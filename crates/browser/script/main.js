// Defines the entry points through which the server calls into Guichet's isolated world in a page.

import { noteAction, takeAppearances } from "./appearances.js";
import { hasPointerArrived, waitUntilDrawn } from "./arrival.js";
import { checkChoice, checkedState, choose, fieldKind, readiedFileField, readyFileField } from "./choices.js";
import { Fault } from "./dom.js";
import { extract, startExtractScan } from "./extract.js";
import { checkField, fieldState } from "./fields.js";
import { checkFocusable, checkKeyTarget, commitField, countFocusedLines, focusTarget, keyTarget } from "./focus.js";
import { readForms, readLinks, readMetadata } from "./page_data.js";
import { takeDragSteps, takeVerdict } from "./click_guard.js";
import { findLines, nextLines } from "./lines.js";
import { readPlainHtml } from "./markdown.js";
import { readHtml } from "./markup.js";
import { waitForMovingRows } from "./moving_rows.js";
import { chooseInFocusedList, describeFocus } from "./operator.js";
import { aim, aimAt, aimThrough, place } from "./pointer.js";
import { readBack } from "./read_back.js";
import { describeTarget, isTimeZone, listMatches, measurePage, readElements, showsElement } from "./reading.js";
import { hasPartialList } from "./virtual.js";
import { planWarmUp } from "./warm_up.js";
import { catchUp, oweFrame, rest, title } from "./rest.js";
import { advanceScan, stopScan } from "./scanning.js";
import { scroll } from "./scrolling.js";
import { coverSecrets, focusedField, learnSecrets, takeSecrets } from "./secrets.js";
import { introduceRoot, takeDeferredHosts, uncheckedHosts } from "./shadows.js";
import { clearStorage, readStorage, writeStorage } from "./storage.js";
import { readTable, startTableScan } from "./table_data.js";
import { introduceFrame, refCount } from "./targets.js";
import { readText, showsText } from "./text.js";
import { paste, readyField, setValue } from "./typing.js";
import { readyFieldAndInsert } from "./unheard.js";

/**
 * Lists the functions that read what a page shows. Each waits for a grid's rows to stop moving.
 * @type {Record<string, (request: any) => unknown>}
 */
const READERS = {
  extract,
  findLines,
  nextLines,
  readElements,
  readForms,
  readHtml,
  readLinks,
  readPlainHtml,
  readTable,
  readText,
  showsElement,
  showsText,
  startExtractScan,
  startTableScan,
};

/**
 * Lists the functions that the server calls by name.
 * @type {Record<string, (request: any) => unknown>}
 */
const FUNCTIONS = {
  ...READERS,
  advanceScan,
  aim,
  aimAt,
  aimThrough,
  catchUp,
  checkChoice,
  checkedState,
  checkField,
  checkFocusable,
  checkKeyTarget,
  choose,
  clearStorage,
  commitField,
  countFocusedLines,
  coverSecrets,
  describeTarget,
  fieldKind,
  fieldState,
  focusTarget,
  hasPartialList,
  hasPointerArrived,
  introduceFrame,
  introduceRoot,
  isTimeZone,
  keyTarget,
  listMatches,
  measurePage,
  oweFrame,
  paste,
  place,
  readBack,
  readMetadata,
  readStorage,
  readyField,
  readyFieldAndInsert,
  readyFileField,
  rest,
  scroll,
  setValue,
  stopScan,
  takeAppearances,
  takeDragSteps,
  takeVerdict,
  title,
  waitUntilDrawn,
  writeStorage,
};

/**
 * Runs one call from the server. The reply is JSON text, which crosses the pipe faster than an object does.
 * @param {string} name
 * @param {unknown} request
 * @param {number} [lastRef] The highest ref number so far. The server passes it to functions that may give out refs.
 * @param {number} [action] The number of the action that makes this call, if an action does.
 * @returns {Promise<string>}
 */
async function guichet(name, request, lastRef = 0, action = 0) {
  refCount.last = Math.max(refCount.last, lastRef);
  let reply;
  try {
    if (name in READERS) await waitForMovingRows();
    learnSecrets();
    noteAction(action);
    reply = { value: await FUNCTIONS[name](request) };
  } catch (error) {
    const fault = error instanceof Fault ? error : new Fault("The page could not be read.", { detail: String(error) });
    reply = { fault: { message: fault.message, ...fault.extra } };
  }
  planWarmUp(name === "rest");
  // The server does not read the reply to an introduction, so secrets wait for the next call.
  const secrets = name.startsWith("introduce") ? [] : takeSecrets();
  return JSON.stringify({ ...reply, lastRef: refCount.last, title: title(), secrets });
}

// These bypass `guichet`. The first three return elements, which JSON cannot carry. The others must not learn the
// page's passwords, because the operator is still typing them.
const directEntries = {
  uncheckedHosts,
  takeDeferredHosts,
  readiedFileField,
  focusedField,
  describeFocus,
  chooseInFocusedList,
};
Object.defineProperty(globalThis, "guichet", { value: Object.assign(guichet, directEntries) });
