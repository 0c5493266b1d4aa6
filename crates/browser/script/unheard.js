// Types in a single call where the page cannot tell that from keys.

import { matches } from "./dom.js";
import { keyEventTarget, usableField } from "./fields.js";
import { currentSession, endSession } from "./key_guard.js";
import { listensForFocus } from "./probes.js";
import { compareSession } from "./read_back.js";
import { isStill, reportRest } from "./rest.js";
import { readyField } from "./typing.js";

/** @import { FieldRequest } from "./fields.js" */

/** The focus may be within one of these, in a document whose listeners cannot be seen from here. */
const FRAME_OWNERS = "iframe, frame, object, embed";

/**
 * Does as `readyField`. If nothing listens and the page has nothing queued, it also inserts the text and reads it back.
 * No script of the page runs meanwhile, so there is nothing to wait for, and the focus cannot stray.
 * @param {FieldRequest & {text: string, deadline: number}} request A dialog can hold a call back until the server has
 *   given it up, so nothing is inserted after the `deadline`, which is a Unix time in milliseconds.
 * @returns {Promise<object>}
 */
export async function readyFieldAndInsert(request) {
  const formerFocus = keyEventTarget();
  const hearsFocus = [usableField(request), formerFocus].some(listensForFocus) || matches(formerFocus, FRAME_OWNERS);
  const field = await readyField(request);
  const isUnheard = field.kind === "plain" && !hearsFocus && !field.hearsKeys && isStill();
  if (!isUnheard || field.isSecret || Date.now() > request.deadline) return field;
  // Unlike a value that is set, this keeps to the field's limits, and counts as a change when the field is left.
  if (!document.execCommand("insertText", false, request.text.replace(/\r\n?/g, "\n"))) return field;
  const comparison = compareSession(currentSession(), request);
  endSession();
  return { ...field, readBack: { ...comparison, rest: reportRest(false) } };
}
