// Reviewing one change at a time, on the map.

import { act } from "../actions.js";
import { $, afterPaint, say } from "../dom.js";
import { goTo, outline } from "../maps.js";
import { remember } from "../memory.js";
import { closePopup } from "../popup.js";
import { classOf, onState, state } from "../run.js";
import { caution, facts, worded, wordsFor } from "./changes.js";
import { chip, prefetch } from "./chip.js";
import { decide, featureKey, isSaving, onDecisions, onRefusal, see, standing, stepInWords, undoable } from "./decisions.js";
import { Queue, before, theEnd } from "./queue.js";

const AHEAD = 4;
const LOOK_MS = 250; // a press that comes sooner after a change was meant for the one before
const INVITATION = $("question").textContent;
let [queue, shownAt] = [null, Infinity];

// The change that is asked about, or null. One from the queue has its `position`.
export let current = null;

// The position in the queue of the change that was shown last, or -1.
export let position = -1;

// Go on from a position of the queue, as the switches now have it.
export function restart(start = 0) {
  [position, queue] = [start - 1, new Queue(start, $("undecided").checked)];
}

// The `SearchRequest` of the feature that the page's address names, or null.
export function linked() {
  const query = new URLSearchParams(location.search);
  return query.has("id") ? Object.fromEntries([...query].filter(([name]) => ["id", "kind", "change"].includes(name))) : null;
}

function link(feature) {
  const url = new URL(location);
  const names = { id: feature?.properties.id, kind: feature?.properties.class, change: feature?.question };
  for (const [name, value] of Object.entries(names)) value ? url.searchParams.set(name, value) : url.searchParams.delete(name);
  history.replaceState(null, "", url);
}

// Ask about a feature, if it is a change. For null, say `words`.
export function select(feature, words = INVITATION) {
  const isSame = current && feature?.question && featureKey(current) === featureKey(feature);
  current = feature?.question ? feature : null;
  if (current) see(current);
  if (!isSame) shownAt = Infinity;
  afterPaint(() => current === feature && (shownAt = Math.min(shownAt, performance.now())));
  $("question").textContent = current ? wordsFor(current).asks(classOf(current).noun) : words;
  say("caution", current && caution([current]));
  $("focus").hidden = current?.position === undefined;
  if ($("focus").hidden) outline(feature);
  remember("position", current?.position ?? null);
  link(feature);
  describe();
}

// Whether a press or a click can be meant for the current change: that was on the screen, and nothing is being saved.
export const isMeant = ({ timeStamp, detail }) => !!current && timeStamp > shownAt + LOOK_MS && !(detail > 1) && !isSaving();

export async function next() {
  shownAt = Infinity;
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
  if (feature.position === undefined) {
    if (!current || featureKey(current) !== featureKey(feature)) goTo(feature, 0);
    return select(feature);
  }
  restart(feature.position + 1);
  await show(feature);
}

// Show the change at a position of the queue, decided or not.
export async function resumeAt(place) {
  const feature = await before(place + 1);
  if (feature) await returnTo(feature);
}

// Decide on the current change. One from the queue makes way for the next while it is being saved.
export async function answer(decision, corrected) {
  const feature = current;
  decide([[feature, decision, corrected]]);
  feature.seen = decision;
  closePopup();
  if (feature.position === undefined) return;
  queue.skip(feature);
  await next();
}

// The chip comes first, as it is at hand. The map follows once that is painted.
async function show(feature) {
  shownAt = Infinity;
  $("focus").replaceChildren(await chip(feature));
  position = feature.position;
  closePopup();
  select(feature);
  afterPaint(() => {
    if (current !== feature) return;
    goTo(feature, $("focus").offsetHeight);
    outline({ geometry: standing(feature).outline ?? feature.geometry });
    prefetch(queue, AHEAD);
  });
}

// What U would take back.
export const toUndo = () => undoable(current?.position === undefined && current);

function describe() {
  const [verdict, step] = [current && standing(current), toUndo()];
  $("accept").disabled = $("reject").disabled = !current;
  $("correct").disabled = !current || current.question === "unseen";
  $("undo").disabled = !step;
  $("last").textContent = step ? `Undo takes back: ${stepInWords(step)}` : "";
  const isTaken = current?.question === "reshaped" && state.takes_reshapes;
  const words = verdict?.review ? worded(verdict) : isTaken ? "undecided, and in the mended map unless rejected" : "undecided";
  $("detail").textContent = current ? `${words} · ${facts(current)}` : "";
  $("focus").className = verdict?.review ?? "";
}

onDecisions(describe);
onRefusal((feature, { outline: corrected }) => corrected || act(() => returnTo(feature)));
onState(({ revision }) => revision !== state.revision && restart(position + 1));
restart();
