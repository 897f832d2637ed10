// Drawing a shape and editing one, by Terra Draw. It holds one shape at a time, and the pages keep the saved ones.

import { say } from "../dom.js";
import { SLIP_PX } from "../view.js";
import { snapped, squared } from "./corners.js";

const DECIMALS = 8; // of a degree, as the server keeps them
const [CLOSING_PX, HANDLE_PX, DOUBLE_CLICK_MS] = [5, 9, 400];
const WHITE = "#ffffff";
const FILLED = { fillColor: WHITE, fillOpacity: 0.15, outlineColor: WHITE, outlineWidth: 2, closingPointColor: WHITE, snappingPointColor: "#00e0a8" };
const rounded = (place) => place.slice(0, 2).map((degrees) => +degrees.toFixed(DECIMALS));

// Return a map's editor. `onDrawn` and `onEdited` get a geometry, and `neighbours()` gives those that corners snap to.
export async function createEditor(map, { onDrawn, onEdited = () => {}, onChange = () => {}, neighbours = () => [] }) {
  const [terra, { TerraDrawMapLibreGLAdapter }] = await Promise.all([import("terra-draw"), import("../terra_draw/terra-draw-maplibre-gl-adapter.modern.js")]);
  let [isFree, lastEnd, edited] = [false, -Infinity, null];
  for (const type of ["pointermove", "pointerdown"]) addEventListener(type, ({ shiftKey }) => (isFree = shiftKey), true);

  const snap = ({ lng, lat }) => {
    const place = !isFree && snapped(map, [lng, lat], neighbours());
    return place ? rounded(place) : undefined;
  };
  const isSimple = (feature, { updateType }) => {
    const verdict = updateType === "finish" ? terra.ValidateNotSelfIntersecting(feature) : { valid: true };
    if (!verdict.valid) say("problem", "Its outline crosses itself. Undo some corners, or cancel it.");
    return verdict;
  };
  const drawing = (modeName, more) => ({
    modeName,
    styles: { ...FILLED, lineStringColor: WHITE, lineStringWidth: 2 },
    pointerDistance: CLOSING_PX,
    snapping: { toCustom: snap },
    keyEvents: { cancel: "cancel", finish: "finish" }, // no real keys: the pages bind those
    pointerEvents: {
      ...{ rightClick: false, contextMenu: false, onDragStart: true, onDrag: true, onDragEnd: true },
      leftClick: () => performance.now() > lastEnd + DOUBLE_CLICK_MS || !isRepeated,
    },
    ...more,
  });
  let isRepeated = false; // whether a press is the second of a double click, which must not begin the next shape
  addEventListener("mousedown", ({ detail }) => (isRepeated = detail > 1), true);

  // A mode whose corner is where the click ends, snapped. Terra Draw takes where it began, and snaps no rectangle.
  const exact = (Mode) =>
    class extends Mode {
      onMouseMove = (event) => super.onMouseMove(onCorner(event));
      onClick(event) {
        this.onMouseMove(event);
        super.onClick(onCorner(event));
      }
    };
  const onCorner = (event) => ({ ...event, ...eventAt(snap(event) ?? [event.lng, event.lat]) });
  const eventAt = (place) => {
    const [[lng, lat], { x, y }] = [rounded(place), map.project(place)];
    return { lng, lat, containerX: x, containerY: y };
  };

  // Terra Draw looks for a handle where the pointer is after its first move, so a quick drag would miss it.
  class Select extends terra.TerraDrawSelectMode {
    onDragStart(event, setMapDraggability) {
      const press = { ...event, ...eventAt(pressed) };
      super.onMouseMove(press);
      super.onDragStart(press, setMapDraggability);
      super.onDrag(event, setMapDraggability);
    }
  }
  let pressed;
  map.getCanvas().addEventListener("pointerdown", ({ offsetX, offsetY }) => (pressed = map.unproject([offsetX, offsetY]).toArray()));

  const flags = { feature: { draggable: true, coordinates: { draggable: true, midpoints: { draggable: true }, deletable: true, snappable: { toCustom: snap } } } };
  const modes = {
    outline: new (exact(terra.TerraDrawPolygonMode))(drawing("outline", { validation: isSimple })),
    rectangle: new (exact(terra.TerraDrawAngledRectangleMode))(drawing("rectangle")),
    line: new (exact(terra.TerraDrawLineStringMode))(drawing("line")),
    select: new Select({
      dragEventThrottle: Number.MAX_SAFE_INTEGER, // no move is skipped
      flags: { outline: flags, line: flags },
      pointerDistance: HANDLE_PX,
      allowManualDeselection: false,
      keyEvents: null,
      styles: { selectedPolygonColor: WHITE, selectedPolygonFillOpacity: 0.15, selectedPolygonOutlineColor: WHITE, selectedPolygonOutlineWidth: 2, selectedLineStringColor: WHITE },
    }),
  };
  const slips = { minPixelDragDistance: SLIP_PX, minPixelDragDistanceDrawing: SLIP_PX, minPixelDragDistanceSelecting: 3 };
  const draw = new terra.TerraDraw({
    adapter: new TerraDrawMapLibreGLAdapter({ map, coordinatePrecision: DECIMALS, ...slips }),
    modes: Object.values(modes),
    undoRedo: { modeLevel: new terra.TerraDrawModeUndoRedo() },
  });
  const partOf = (id) => draw.getSnapshotFeature(id).geometry.coordinates;

  const editor = {
    // Begin a shape with a tool: "outline", "rectangle" or "line".
    draw(tool) {
      editor.clear();
      draw.setMode(tool);
    },

    // Put handles on a geometry. Each part is edited alone, and its holes stay as they are.
    edit({ type, coordinates }) {
      editor.clear();
      const isLine = type.endsWith("LineString");
      const parts = (type.startsWith("Multi") ? coordinates : [coordinates]).map((part) => {
        const [path, ...holes] = isLine ? [part] : part;
        const geometry = isLine ? { type: "LineString", coordinates: path.map(rounded) } : { type: "Polygon", coordinates: [path.map(rounded)] };
        const id = draw.getFeatureId();
        const [{ valid }] = draw.addFeatures([{ id, type: "Feature", geometry, properties: { mode: isLine ? "line" : "outline" } }]);
        if (!valid) throw new Error("That shape cannot be edited here.");
        return { id, holes };
      });
      edited = { type, isLine, parts };
      draw.selectFeature(parts[0].id);
    },

    // The geometry that is being edited, as it is now.
    geometry() {
      const parts = edited.parts.map(({ id, holes }) => (edited.isLine ? partOf(id) : [partOf(id)[0], ...holes]));
      return { type: edited.type, coordinates: edited.type.startsWith("Multi") ? parts : parts[0] };
    },

    square() {
      if (!edited || edited.isLine) return;
      for (const { id } of edited.parts) draw.updateFeatureGeometry(id, { type: "Polygon", coordinates: [squared(map, partOf(id)[0]).map(rounded)] });
      onEdited(editor.geometry());
    },

    clear() {
      edited = null;
      draw.setMode("static");
      draw.clear();
    },

    isDrawing: () => draw.getModeState() === "drawing",
    holds: (place) => draw.getFeaturesAtLngLat(place, { pointerDistance: HANDLE_PX }).length > 0,
    hasHandleAt: (place) => draw.getFeaturesAtLngLat(place, { pointerDistance: 2 * HANDLE_PX, ignoreSelectFeatures: false }).some(({ geometry }) => geometry.type === "Point"),
    finish: () => editor.isDrawing() && modes[draw.getMode()].onKeyUp({ key: "finish" }),
    cancel: () => editor.isDrawing() && modes[draw.getMode()].onKeyUp({ key: "cancel" }),
    undoCorner: () => (draw.canUndo() ? draw.undo() : editor.cancel()),
  };

  draw.on("change", onChange);
  draw.on("finish", (id, { action }) => {
    if (action !== "draw") return edited && onEdited(editor.geometry());
    const { geometry } = draw.getSnapshotFeature(id);
    lastEnd = performance.now();
    queueMicrotask(() => {
      draw.removeFeatures([id]);
      onDrawn(geometry);
    });
  });
  draw.start();
  return editor;
}
