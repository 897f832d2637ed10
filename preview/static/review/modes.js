// The review's keys and controls, for its three modes: one change at a time, the contact sheet, and correcting.

import { act, bind } from "../actions.js";
import { $ } from "../dom.js";
import { recall } from "../memory.js";
import { HEADINGS } from "./changes.js";
import * as correcting from "./correcting.js";
import { isSaving, saved, undo } from "./decisions.js";
import { updateProgress } from "./progress.js";
import * as sheet from "./sheet.js";
import * as single from "./single.js";

const isDeciding = () => !correcting.isCorrecting();
const onMap = () => isDeciding() && !sheet.isOpen();

async function openSheet(start = Math.max(single.position, 0)) {
  single.select(null, "Click each change that is wrong.");
  updateProgress();
  await sheet.open(start);
}

async function closeSheet() {
  single.restart(sheet.close());
  await single.next();
}

// Take back the step that the page names, and show it again once the server has answered.
async function undoLast() {
  const step = single.toUndo();
  if (!step) return;
  undo(step);
  await saved();
  const features = step.map(({ feature }) => feature);
  if (onMap() && features.length === 1) return single.returnTo(features[0]);
  single.select(null, "Click each change that is wrong.");
  await sheet.open((features.at(-1).position ?? -1) + 1, features);
}

// Begin again at the start of the queue that the controls now describe.
async function reselect({ target }) {
  single.restart();
  updateProgress();
  if (sheet.isOpen()) await sheet.open();
  else if (target.matches("select") && onMap()) await single.next();
}

// Go on where this tab was before a reload. Return whether it was in the queue.
export async function resume() {
  const [start, position] = [recall("sheet", null), recall("position", null)];
  if (start !== null) await openSheet(start);
  else if (position !== null) await single.resumeAt(position);
  return (start ?? position) !== null;
}

// A decision is checked when its key is pressed, and again at its turn: an action before it may have shown another change.
function bindDecision(id, key, isMeant, action) {
  bind(id, key, (event) => isMeant(event) && action(), isMeant);
}

const isOnScreen = (event) => onMap() && single.isMeant(event);
bindDecision("accept", "a", isOnScreen, () => single.answer("accepted"));
bindDecision("reject", "r", isOnScreen, () => single.answer("rejected"));
bindDecision("submit", "enter", sheet.isMeant, sheet.submit);
bind("next", "n", () => single.next().then(() => void updateProgress()), onMap);
bind("previous", "p", single.previous, onMap);
bind("undo", "u ctrl+z", undoLast, () => isDeciding() && !isSaving());
bind("contact", "s", () => (sheet.isOpen() ? closeSheet() : openSheet()), isDeciding);
bind("close", "escape", () => sheet.isOpen() && closeSheet(), sheet.isOpen);
bind("correct", "c", correcting.correct, () => onMap() && !$("correct").disabled);
bind("missed", "d", correcting.drawMissed, onMap);
bind("square", "q", correcting.square, correcting.isCorrecting);
bind("keep", "enter", correcting.save, correcting.isCorrecting);
bind("discard", "escape", correcting.stop, correcting.isCorrecting);
for (const id of ["order", "share", "threshold", "undecided", ...Object.keys(HEADINGS)]) {
  $(id).addEventListener("change", (event) => act(() => reselect(event)));
}
