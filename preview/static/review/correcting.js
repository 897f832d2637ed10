// Correcting a change's outline, and drawing a feature that was missed.

import { act } from "../actions.js";
import { $, newId } from "../dom.js";
import { createEditor } from "../editing/editor.js";
import { goTo, maps, outline } from "../maps.js";
import { closePopup } from "../popup.js";
import { state } from "../run.js";
import { onRefusal, standing } from "./decisions.js";
import * as single from "./single.js";

const CLOSER = 1.5;
const EDITING = "Drag a corner or the whole shape. Click a small dot to add a corner, and right-click a corner to remove it.";
let [editor, subject] = [null, null];

export const isCorrecting = () => !$("editing").hidden;

// Give the map over to the editor, which is fetched when it is first needed. `subject` is null until a missed feature is drawn.
async function begin(feature, advice) {
  editor ??= await createEditor(maps.after, { onDrawn });
  subject = feature;
  closePopup();
  outline(null);
  if ($("swipe").checked) $("swipe").click();
  [$("editing").hidden, $("focus").hidden, $("drawn").hidden] = [false, true, !!feature || state.classes.length < 2];
  $("advice").textContent = advice;
}

// Edit the current change, or go on with an outline of it that the server has refused.
async function edit(feature, geometry) {
  await begin(feature, EDITING);
  goTo({ ...feature, geometry }, $("editing").offsetHeight, CLOSER);
  editor.edit(geometry);
}

export const correct = () => edit(single.current, standing(single.current).outline ?? single.current.geometry);

export async function drawMissed() {
  const { noun, geometry } = state.classes[$("drawn").value];
  const isLine = geometry === "line";
  await begin(null, isLine ? `Click along the ${noun}, and its last point again.` : `Click the ${noun}'s corners, and the first again.`);
  editor.draw(isLine ? "line" : "outline");
}

function onDrawn(geometry) {
  const properties = { class: state.classes[$("drawn").value].name, id: `drawn-${newId()}`, review: null, tags: {} };
  subject = { type: "Feature", geometry, properties, question: "added", isNew: true };
  $("drawn").hidden = true;
  $("advice").textContent = EDITING;
  editor.edit(geometry);
}

export const square = () => editor.square();

// Accept the change with its outline. While a missed feature is being drawn, end that instead.
export async function save() {
  if (!subject) return editor.finish();
  const [feature, geometry] = [subject, editor.geometry()];
  end();
  single.select(feature.isNew ? { ...feature, geometry } : feature);
  await single.answer("accepted", geometry);
}

// Leave the editor, and save nothing.
export async function stop() {
  end();
  if (single.current) await single.returnTo(single.current);
}

function end() {
  editor.clear();
  $("editing").hidden = true;
}

for (const [index, { noun }] of state.classes.entries()) $("drawn").add(new Option(noun, index));
$("drawn").addEventListener("change", () => act(drawMissed));
onRefusal((feature, { outline: refused }) => refused && act(() => edit(feature, refused)));
