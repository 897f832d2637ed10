// The imagery, and the saved shapes over it.

import { Map as MapView, NavigationControl, ScaleControl } from "../library.js";
import { state } from "../run.js";
import { BACKDROP, LABELS_COLOUR, NOTHING, raster } from "../style.js";
import { SLIP_PX, home, start } from "../view.js";
import { keyOf, shapes } from "./shapes.js";

const GROUND_COLOUR = "#f0e442";
const REACH_PX = 5;
const colour = ["case", ["get", "is_ground"], GROUND_COLOUR, LABELS_COLOUR];
let shown = "";

export const map = new MapView({
  container: "map",
  style: {
    version: 8,
    sources: {
      imagery: raster("imagery"),
      area: { type: "geojson", data: state.outline },
      saved: { type: "geojson", data: NOTHING, maxzoom: 22, tolerance: 0 },
    },
    layers: [
      ...BACKDROP,
      { id: "imagery", type: "raster", source: "imagery", paint: { "raster-fade-duration": 0 } },
      {
        id: "saved-fill",
        type: "fill",
        source: "saved",
        filter: ["all", ["==", ["geometry-type"], "Polygon"], ["!", ["get", "is_ground"]]],
        paint: { "fill-color": colour, "fill-opacity": 0.2 },
      },
      { id: "saved-line", type: "line", source: "saved", paint: { "line-color": colour, "line-width": 2 } },
    ],
  },
  ...start(),
  maxZoom: 22,
  maxPitch: 0,
  clickTolerance: SLIP_PX,
  dragRotate: false,
  boxZoom: false,
  doubleClickZoom: false,
  attributionControl: false,
});

// Draw some shapes, unless they are drawn already.
export function showShapes(some) {
  const features = some.map((shape) => ({ type: "Feature", geometry: shape.geometry, properties: { is_ground: shape.is_ground, key: keyOf(shape) } }));
  if (shown !== (shown = features.map(({ properties }) => properties.key).join())) map.getSource("saved").setData({ ...NOTHING, features });
}

// The shape at a point of the screen, or else one close to it, or null. The ground is hit only on its outline.
export function shapeAt({ x, y }) {
  const byKey = new Map(shapes().map((shape) => [keyOf(shape), shape]));
  const [inside] = map.queryRenderedFeatures([x, y], { layers: ["saved-fill"] });
  const near = map.queryRenderedFeatures([[x - REACH_PX, y - REACH_PX], [x + REACH_PX, y + REACH_PX]], { layers: ["saved-line"] });
  const hit = inside ?? near.find(({ properties }) => !properties.is_ground) ?? near[0];
  return byKey.get(hit?.properties.key) ?? null;
}

map.addControl(new NavigationControl({ showCompass: false })).addControl(home).addControl(new ScaleControl(), "top-left");
if (!map.isStyleLoaded()) await map.once("style.load");
