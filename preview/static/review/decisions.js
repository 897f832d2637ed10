// Saving and undoing decisions, and hearing of other reviewers'.

import { $, afterPaint, newId, say } from "../dom.js";
import { redraw } from "../maps.js";
import { recall, remember } from "../memory.js";
import { Outbox } from "../outbox.js";
import { onState, state } from "../run.js";
import { CHANGES, worded, wordsFor } from "./changes.js";

const REMEMBERED_STEPS = 50;
const [verdicts, listeners, refusalListeners] = [new Map(), [], []];
const outbox = new Outbox("page/review", settle, tell);

// This tab's decisions that are not undone, the latest last. A step is those that were made at once, each a
// `DecisionRequest` with its `feature`.
let steps = recall("steps", []);

const nameOf = ({ properties, question }) => ({ kind: properties.class, change: question, id: properties.id });
const keyOf = ({ kind, change, id }) => JSON.stringify([kind, change, id]);
const reviewer = () => $("signature").value.trim();
export const featureKey = (feature) => keyOf(nameOf(feature));

function tell() {
  for (const listener of listeners) listener();
}

function keep(now) {
  remember("steps", (steps = now.filter((step) => step.length).slice(-REMEMBERED_STEPS)));
}

// Call `listener` whenever anyone has decided something, or this tab has begun or ended saving.
export const onDecisions = (listener) => listeners.push(listener);

// Call `listener` with the feature of a single decision that was not saved, and its `DecisionRequest`.
export const onRefusal = (listener) => refusalListeners.push(listener);

// The `review` that stands on a feature, or null; and its `reviewer`, `uid` and `outline`.
export const standing = (feature) => verdicts.get(featureKey(feature)) ?? feature.properties;

export const isSaving = () => outbox.waiting.length > 0;

// A promise that all that waits has been saved or refused.
export const saved = () => outbox.flush();

// Note that a feature is being shown. The server replaces no decision on it but the one shown.
export function see(feature) {
  feature.seen = standing(feature).review;
}

// Save [feature, decision] pairs as one step. A third member is the outline that the reviewer gave it.
export function decide(pairs) {
  const step = pairs.map(([{ chip, drawn, ...feature }, decision, outline]) => {
    return { ...nameOf(feature), decision, outline, seen: feature.seen ?? null, uid: newId(), reviewer: reviewer(), feature };
  });
  keep([...steps, step]);
  outbox.send({ reviewer: reviewer(), decisions: step.map(({ feature, ...request }) => request) });
}

// What `undo` would take back: this tab's last step, unless a feature that was picked has a decision of one's own.
export function undoable(picked) {
  const verdict = picked && standing(picked);
  if (verdict?.review && verdict.reviewer === (reviewer() || state.reviewer)) {
    return [{ ...nameOf(picked), decision: verdict.review, uid: verdict.uid, reviewer: reviewer(), feature: picked }];
  }
  return steps.at(-1);
}

// A step in words, such as "accepted · added building 17".
export function stepInWords([first, ...others]) {
  if (others.length) return `a sheet of ${others.length + 1} decisions`;
  return `${first.decision} · ${wordsFor(first.feature).title.toLowerCase()} ${first.kind} ${first.id}`;
}

// Take back a step. Each undo names its decision, and is signed as that was.
export function undo(step) {
  keep(steps.map((other) => other.filter(({ uid }) => !step.some((own) => own.uid === uid))));
  const decisions = step.map(({ kind, change, id, uid }) => ({ kind, change, id, decision: null, undoes: uid, uid: newId() }));
  outbox.send({ reviewer: step[0].reviewer, decisions });
}

// Take in the server's reply to a message, and say what of it does not stand.
function settle({ decisions, moves }, reply) {
  const isRefused = reply instanceof Error;
  if (!decisions) {
    if (isRefused) say("problem", `That was not saved. ${reply.message}`);
    return void ($("moves").checked = state.moves = isRefused ? state.moves : moves);
  }
  const outcomes = decisions.map((request, index) => ({ ...request, ...reply.outcomes?.[index], request }));
  if (!isRefused) learn(outcomes.map(({ request, ...outcome }) => outcome));
  const unsaved = outcomes.filter(({ saved, decision }) => decision && !saved).map(({ request }) => request.uid);
  const lost = steps.flat().filter(({ uid }) => unsaved.includes(uid));
  keep(steps.map((step) => step.filter((one) => !lost.includes(one))));
  const others = [...new Set(outcomes.filter(({ review, decision, saved }) => review && !(saved && decision)).map(worded))].join(" or ");
  if (isRefused) say("problem", `That was not saved. ${reply.message}`);
  else if (others && !decisions[0].decision) say("problem", `Yours is taken back. It is now ${others}.`);
  else if (others && decisions.length > 1) say("problem", `${unsaved.length} of those had just been ${others}. That stands; the rest are saved.`);
  else if (others) say("problem", `Not saved: this was just ${others}. Decide again to overrule that, or go on.`);
  if (decisions.length === 1 && lost.length) for (const listener of refusalListeners) listener(lost[0].feature, lost[0]);
}

// Take in the verdicts that stand, each with `kind`, `change` and `id`.
function learn(standings) {
  const news = standings.filter((one) => verdicts.get(keyOf(one))?.uid !== one.uid);
  for (const one of news) verdicts.set(keyOf(one), one);
  if (!news.length) return;
  const sources = news.flatMap(({ change }) => (change === "misplaced" ? "reshapes" : CHANGES[change].source));
  afterPaint(() => redraw(["map", "dropped", ...sources]));
  tell();
}

onState((before) => {
  learn(state.decisions.map((one) => ({ ...one, kind: one.class })));
  if (state.moves !== before.moves) $("moves").checked = state.moves;
});
$("moves").checked = state.moves;
$("moves").addEventListener("change", ({ target }) => outbox.send({ reviewer: reviewer(), moves: target.checked }));
$("signature").addEventListener("input", tell);
