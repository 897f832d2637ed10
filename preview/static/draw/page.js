// The drawing page: the tools, and the shape that is selected.

import { act, bind } from "../actions.js";
import { $, newId, say } from "../dom.js";
import { createEditor } from "../editing/editor.js";
import { onState, poll, state } from "../run.js";
import { map, shapeAt, showShapes } from "./map.js";
import "./panel.js";
import { canRedo, canUndo, keyOf, onShapes, redo, save, shapes, undo } from "./shapes.js";

// By its button's id: a tool's key, the editor's tool, the GeoJSON type that it draws, and how it is used.
const TOOLS = {
  ground: { key: "g", draws: "outline", type: "Polygon", hint: () => "Click the corners of the ground, and the first again to close it." },
  rectangle: { key: "r", draws: "rectangle", type: "Polygon", hint: (layer) => `For ${layer}: click both ends of one side, and then the opposite side.` },
  outline: { key: "o", draws: "outline", type: "Polygon", hint: (layer) => `For ${layer}: click each corner, and the first again to close it.` },
  line: { key: "l", draws: "line", type: "LineString", hint: (layer) => `For ${layer}: click along the middle, and the last point again to end it.` },
  select: { key: "s", hint: () => "Click a shape, or the ground's outline. Drag it or a corner; right-click a corner to remove it." },
};
const exampleTool = () => ["rectangle", "line"].find(countOf) ?? "select";
let [tool, selected] = [null, null];
const editor = await createEditor(map, { onDrawn, onEdited, neighbours, onChange: () => tool && queueMicrotask(describe) });

// The count of the class that a tool draws, if it draws one.
function countOf(name) {
  return state.counts.find(({ is_polygon }) => (is_polygon ? ["rectangle", "outline"] : ["line"]).includes(name));
}

const isUsable = (name) => ["ground", "select"].includes(name) || !!countOf(name);
const unselected = () => shapes().filter((shape) => !selected || keyOf(shape) !== keyOf(selected));

// The geometries of the same kind as the one in the editor.
function neighbours() {
  const [isGround, type] = selected ? [selected.is_ground, selected.geometry.type.replace("Multi", "")] : [tool === "ground", TOOLS[tool].type];
  return unselected().filter(({ is_ground, geometry }) => is_ground === isGround && geometry.type.endsWith(type)).map(({ geometry }) => geometry);
}

function onDrawn(geometry) {
  save({ add: { id: newId(), is_ground: tool === "ground", geometry } });
  if (tool === "ground") choose(exampleTool());
}

function onEdited(geometry) {
  const [remove, add] = [selected, { ...selected, geometry }];
  if (keyOf(remove) === keyOf(add)) return;
  selected = add;
  save({ remove, add });
}

function select(shape) {
  selected = shape;
  if (shape) editor.edit(shape.geometry);
  else editor.clear();
  show();
}

function choose(name) {
  if (name === tool) return;
  if (editor.isDrawing()) throw new Error("Finish or cancel this shape first.");
  tool = name;
  select(null);
  if (TOOLS[name].draws) editor.draw(TOOLS[name].draws);
}

// A shape that an undo, a refusal or another tab has taken away is selected no longer.
function show() {
  if (selected && unselected().length === shapes().length) return select(null);
  showShapes(unselected());
  describe();
}

function describe() {
  for (const name of Object.keys(TOOLS)) Object.assign($(name), { ariaPressed: name === tool, disabled: !isUsable(name) });
  say("hint", TOOLS[tool].hint(countOf(tool)?.layer ?? "examples"));
  const isDrawing = editor.isDrawing();
  const usable = { finish: isDrawing, cancel: isDrawing || selected, undo: isDrawing || canUndo(), redo: !isDrawing && canRedo(), delete: selected };
  for (const [id, isOn] of Object.entries({ ...usable, square: selected?.geometry.type.endsWith("Polygon") })) $(id).disabled = !isOn;
}

// Bind an action that works while its button does.
const bindEnabled = (id, keys, action) => bind(id, keys, () => $(id).disabled || (action(), describe()));
const remove = () => save({ remove: selected });

for (const [name, { key }] of Object.entries(TOOLS)) bindEnabled(name, key, () => choose(name));
bindEnabled("finish", "enter", editor.finish);
bindEnabled("cancel", "escape", () => (selected ? select(null) : editor.cancel()));
bindEnabled("undo", "u ctrl+z", () => (editor.isDrawing() ? editor.undoCorner() : undo()));
bindEnabled("redo", "y ctrl+y ctrl+shift+z", redo);
bindEnabled("square", "q", editor.square);
bind("delete", "delete backspace", () => (editor.isDrawing() ? editor.undoCorner() : selected && remove()));
map.on("click", ({ point, lngLat }) => {
  if (tool === "select" && !(selected && editor.hasHandleAt(lngLat))) act(() => select(shapeAt(point) ?? (!selected?.is_ground && editor.holds(lngLat) ? selected : null)));
});
onShapes(show);
onState(() => say("job", null));
poll((error) => say("job", error.message));
choose(shapes().some(({ is_ground }) => is_ground) ? exampleTool() : "ground");
window.maps = { map };
