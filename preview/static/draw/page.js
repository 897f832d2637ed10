// The drawing page: the tools, the shape in the making, and what is saved.

import { act, bind } from "../actions.js";
import { $, say } from "../dom.js";
import { onState, poll, post, refresh, state } from "../run.js";
import { isNear, rectangle, snapped } from "./corners.js";
import { map, shapeAt, showDraft } from "./map.js";
import "./panel.js";

// By its button's id: a tool's key, the GeoJSON type that it draws, and how it is used.
const TOOLS = {
  ground: { key: "g", type: "Polygon", hint: () => "Click the corners of the ground, and the first again to close it." },
  rectangle: { key: "r", type: "Polygon", hint: (layer) => `For ${layer}: click both ends of one side, and then the opposite side.` },
  outline: { key: "o", type: "Polygon", hint: (layer) => `For ${layer}: click each corner, and the first again to close it.` },
  line: { key: "l", type: "LineString", hint: (layer) => `For ${layer}: click along the middle, and the last point again to end it.` },
  select: { key: "s", hint: () => "Click a shape to select it, and then delete it." },
};
const history = [];
const exampleTool = () => ["rectangle", "line"].find(countOf) ?? "select";
let tool = state.shapes.some(({ is_ground }) => is_ground) ? exampleTool() : "ground";
let [corners, id, selected, pointer] = [[], null, null, null];

// The count of the class that a tool draws, if it draws one.
function countOf(name) {
  return state.counts.find(({ is_polygon }) => (is_polygon ? ["rectangle", "outline"] : ["line"]).includes(name));
}

const isUsable = (name) => ["ground", "select"].includes(name) || !!countOf(name);
const geometryOf = (type, points) => ({ type, coordinates: type === "Polygon" ? [[...points, points[0]]] : points });

// Where a click would put a corner, which `isSnapped` to a shape of the same kind or `ends` this one.
function target({ at, isFree }) {
  const ends = tool === "line" ? corners.slice(-1) : [...corners.slice(0, 1), ...corners.slice(-1)];
  const end = tool !== "rectangle" && ends.find((corner) => isNear(corner, at));
  if (end) return { at: end, isSnapped: true, ends: true };
  const alike = state.shapes.filter(({ is_ground, geometry }) => is_ground === (tool === "ground") && geometry.type.endsWith(TOOLS[tool].type));
  const snap = !isFree && snapped(at, alike);
  return { at: snap || at, isSnapped: !!snap };
}

// The corners with one more. A rectangle's third gives it all four.
const extended = (at) => (tool === "rectangle" && corners.length === 2 ? rectangle(...corners, at) : [...corners, at]);

async function click(place) {
  if (tool === "select") return void (selected = shapeAt(place.at));
  if (place.isRepeated && !corners.length) return; // the rest of the double click that ended a shape
  const { at, ends } = target(place);
  if (ends) return finish();
  if (tool === "rectangle" && corners.length === 2) return finish(extended(at));
  if (!corners.length) id = crypto.getRandomValues(new Uint32Array(2)).join("-");
  corners.push(at);
}

// Save the shape. If that fails its corners stay, and its id too, so that no second try doubles it.
async function finish(points = corners) {
  if (!points.length) return;
  const edit = { shape: { id, is_ground: tool === "ground", geometry: geometryOf(TOOLS[tool].type, points) } };
  await save(edit);
  history.push(edit);
  corners = [];
  if (tool === "ground") tool = exampleTool();
}

async function remove() {
  if (!selected) return;
  const edit = { shape: selected, deletes: true };
  await save(edit);
  history.push(edit);
}

// Take back the last corner, or else the last shape that was saved or deleted.
async function undo() {
  if (corners.pop() || !history.length) return;
  const { shape, deletes } = history.at(-1);
  await save({ shape, deletes: !deletes });
  history.pop();
}

// The page shows only what it has read back from the disk.
async function save(edit) {
  await post("page/edit", edit);
  await refresh();
  selected = null;
}

function cancel() {
  [corners, selected] = [[], null];
}

function choose(name) {
  if (name === tool) return;
  if (corners.length) throw new Error("Finish or cancel this shape first.");
  [tool, selected] = [name, null];
}

function show() {
  for (const name of Object.keys(TOOLS)) Object.assign($(name), { ariaPressed: name === tool, disabled: !isUsable(name) });
  say("hint", TOOLS[tool].hint(countOf(tool)?.layer ?? "examples"));
  $("finish").disabled = !corners.length;
  $("cancel").disabled = !corners.length && !selected;
  $("undo").disabled = !corners.length && !history.length;
  $("delete").disabled = !selected;
  map.getCanvas().style.cursor = tool === "select" ? "pointer" : "crosshair";
  const next = pointer && tool !== "select" && target(pointer);
  const path = next ? extended(next.at) : corners;
  showDraft({
    line: selected?.geometry ?? (path.length > 1 && geometryOf("LineString", tool === "line" ? path : [...path, path[0]])),
    corners,
    snap: next?.isSnapped && next.at,
  });
}

// Return the action, made to show its outcome even if it fails.
function shown(action) {
  return async () => {
    try {
      await action();
    } finally {
      show();
    }
  };
}

const placeOf = ({ lngLat, originalEvent }) => ({ at: lngLat.toArray(), isFree: originalEvent.shiftKey, isRepeated: originalEvent.detail > 1 });

for (const [name, { key }] of Object.entries(TOOLS)) bind(name, key, shown(() => choose(name)), () => isUsable(name));
bind("finish", "enter", shown(finish));
bind("cancel", "escape", shown(cancel));
bind("undo", "u", shown(undo));
bind("delete", "delete", shown(remove));
addEventListener("keydown", ({ key, ctrlKey, metaKey, shiftKey }) => {
  if (key === "z" && (ctrlKey || metaKey) && !shiftKey) act(shown(undo));
  if (key === "Backspace") act(shown(() => (corners.length ? undo() : remove())));
});
map.on("click", (event) => act(shown(click.bind(null, placeOf(event)))));
map.on("mousemove", (event) => {
  pointer = placeOf(event);
  show();
});
map.on("mouseout", () => {
  pointer = null;
  show();
});
onState(show);
onState(() => say("job", null));
poll((error) => say("job", error.message));
show();
window.maps = { map };
