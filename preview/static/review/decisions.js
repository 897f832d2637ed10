// Saving and undoing decisions, and hearing of other reviewers'.

import { act } from "../actions.js";
import { $, afterPaint } from "../dom.js";
import { redraw } from "../maps.js";
import { onState, post, state } from "../run.js";
import { CHANGES, worded } from "./changes.js";

const [verdicts, history, listeners] = [new Map(), [], []];
const keyOf = (one) => JSON.stringify([one.class, one.change, one.id]);
const nameOf = (feature) => ({ class: feature.properties.class, change: feature.question, id: feature.properties.id });
const tell = () => listeners.forEach((listener) => listener());
const signed = (message) => post("page/review", { ...message, reviewer: $("signature").value });

// Call `listener` whenever anyone has decided something.
export const onDecisions = (listener) => listeners.push(listener);

// The `review` that stands on a feature, or null, and its `reviewer`.
export const standing = (feature) => verdicts.get(keyOf(nameOf(feature))) ?? feature.properties;

// Note that a feature is being shown. The server replaces no decision on it but the one shown.
export function see(feature) {
  feature.seen = standing(feature).review;
}

export const canUndo = () => history.length > 0;

// Save [feature, decision] pairs. Return in words each other decision that stands in their way.
export async function decide(pairs) {
  const before = pairs.map(([feature]) => [feature, feature.seen]);
  const { saved, conflicts } = await save(pairs);
  if (saved.includes(true)) history.push(before.filter((_, index) => saved[index]));
  tell();
  return conflicts;
}

// Take back the last `decide`. Return its first `feature`, and `conflicts` as `decide` does.
export async function undo() {
  const { conflicts } = await save(history.at(-1));
  const [[feature]] = history.pop();
  tell();
  return { feature, conflicts };
}

async function save(pairs) {
  const decisions = pairs.map(([feature, decision]) => {
    const { class: kind, change, id } = nameOf(feature);
    return { kind, change, id, decision, seen: feature.seen };
  });
  const { outcomes } = await signed({ decisions });
  learn(outcomes.map((outcome, index) => ({ ...nameOf(pairs[index][0]), ...outcome })));
  for (const [feature] of pairs) see(feature);
  const conflicts = outcomes.filter(({ review }, index) => review !== pairs[index][1]).map(worded);
  return { saved: outcomes.map(({ saved }) => saved), conflicts };
}

// Take in decisions, each with `class`, `change`, `id`, `review` and `reviewer`.
function learn(decisions) {
  const news = decisions.filter((one) => {
    const known = verdicts.get(keyOf(one));
    verdicts.set(keyOf(one), one);
    return known?.review !== one.review || known.reviewer !== one.reviewer;
  });
  if (!news.length) return;
  afterPaint(() => redraw(["map", "dropped", ...news.map(({ change }) => CHANGES[change].source)]));
  tell();
}

onState((before) => {
  learn(state.decisions);
  if (state.moves !== before.moves) $("moves").checked = state.moves;
});
$("moves").checked = state.moves;
$("moves").onchange = ({ target: { checked } }) =>
  act(async () => {
    try {
      await signed({ moves: checked });
      state.moves = checked;
    } finally {
      $("moves").checked = state.moves;
    }
  });
$("signature").placeholder = state.reviewer;
$("signature").value = localStorage.getItem("reviewer") ?? "";
$("signature").oninput = ({ target }) => localStorage.setItem("reviewer", target.value);
$("signature").onkeydown = ({ key, target }) => key === "Enter" && target.blur();
