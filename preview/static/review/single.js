// Reviewing one change at a time, on the map.

import { $, afterPaint, say } from "../dom.js";
import { goTo, outline } from "../maps.js";
import { closePopup } from "../popup.js";
import { classOf, onState, state } from "../run.js";
import { caution, facts, worded, wordsFor } from "./changes.js";
import { chip, prefetch } from "./chip.js";
import { canUndo, decide, onDecisions, see, standing } from "./decisions.js";
import { Queue, before, theEnd } from "./queue.js";

const AHEAD = 4;
const INVITATION = $("question").textContent;
let [current, queue] = [null, null];

// The position in the queue of the change that was shown last, or -1.
export let position = -1;

// Go on from a position of the queue, as the switches now have it.
export function restart(start = 0) {
  [position, queue] = [start - 1, new Queue(start, $("undecided").checked)];
}

// Ask about a feature, if it is a change. For null, say `words`.
export function select(feature, words = INVITATION) {
  current = feature?.question ? feature : null;
  if (current) see(current);
  $("question").textContent = current ? wordsFor(current).asks(classOf(current).noun) : words;
  say("caution", current && caution([current]));
  $("focus").hidden = current?.position === undefined;
  if ($("focus").hidden) outline(current);
  describe();
}

export async function next() {
  const [feature] = await queue.take(1);
  if (feature) await show(feature);
  else select(null, theEnd());
}

export async function previous() {
  const feature = await before(current?.position === undefined ? position + 1 : position);
  if (feature) await returnTo(feature);
}

// Show a change again, and go on from there if it is from the queue.
export async function returnTo(feature) {
  if (feature.position === undefined) return select(feature);
  restart(feature.position + 1);
  await show(feature);
}

// Decide on the current change. One from the queue makes way for the next while it is being saved,
// and comes back if it is not.
export async function answer(decision) {
  const feature = current;
  if (!feature) return;
  const goesOn = decision && feature.position !== undefined;
  const isEarly = goesOn && queue.ahead.some((other) => !standing(other).review);
  const [saving, showing] = await Promise.allSettled([decide([[feature, decision]]), isEarly && next()]);
  const [conflict] = saving.value ?? [];
  if (saving.reason || conflict) {
    await returnTo(feature);
    throw saving.reason ?? new Error(`Not saved: this was just ${conflict}. Decide again to overrule that, or go on.`);
  }
  if (showing.reason) throw showing.reason;
  if (goesOn && !isEarly) await next();
}

// The chip comes first, as it is at hand. The map follows once that is painted.
async function show(feature) {
  $("focus").replaceChildren(await chip(feature));
  position = feature.position;
  closePopup();
  select(feature);
  afterPaint(() => {
    if (current !== feature) return;
    goTo(feature, $("focus").offsetHeight);
    outline(feature);
    prefetch(queue, AHEAD);
  });
}

function describe() {
  const verdict = current && standing(current);
  $("accept").disabled = $("reject").disabled = !current;
  $("undo").disabled = !canUndo() && !verdict?.review;
  const isTaken = current?.question === "reshaped" && state.takes_reshapes;
  const words = verdict?.review ? worded(verdict) : isTaken ? "undecided, and in the mended map unless rejected" : "undecided";
  $("detail").textContent = current ? `${words} · ${facts(current)}` : "";
  $("focus").className = verdict?.review ?? "";
}

onDecisions(describe);
onState(({ revision }) => revision !== state.revision && restart(position + 1));
restart();
