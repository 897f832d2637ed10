// The imagery, the saved shapes over it, and the one in the making.

import { Map as MapView, NavigationControl, ScaleControl } from "../library.js";
import { onState, state } from "../run.js";
import { BACKDROP, LABELS_COLOUR, NOTHING, raster } from "../style.js";

const GROUND_COLOUR = "#f0e442";
const REACH_PX = 5;
const colour = ["case", ["get", "is_ground"], GROUND_COLOUR, LABELS_COLOUR];
const collection = (features) => ({ ...NOTHING, features: features.map(([geometry, properties]) => ({ type: "Feature", geometry, properties })) });
const saved = () => collection(state.shapes.map(({ geometry, is_ground }, index) => [geometry, { is_ground, index }]));
const exact = (data) => ({ type: "geojson", data, maxzoom: 22, tolerance: 0 });

export const map = new MapView({
  container: "map",
  style: {
    version: 8,
    sources: { imagery: raster("imagery"), area: { type: "geojson", data: state.outline }, saved: exact(saved()), draft: exact(NOTHING) },
    layers: [
      ...BACKDROP,
      { id: "imagery", type: "raster", source: "imagery", paint: { "raster-fade-duration": 0 } },
      {
        id: "saved-fill",
        type: "fill",
        source: "saved",
        filter: ["==", ["geometry-type"], "Polygon"],
        paint: { "fill-color": colour, "fill-opacity": ["case", ["get", "is_ground"], 0, 0.2] },
      },
      { id: "saved-line", type: "line", source: "saved", paint: { "line-color": colour, "line-width": 2 } },
      { id: "draft-casing", type: "line", source: "draft", paint: { "line-color": "#0e1319", "line-width": 4, "line-opacity": 0.6 } },
      { id: "draft-line", type: "line", source: "draft", paint: { "line-color": "#fff", "line-width": 2 } },
      {
        id: "draft-corner",
        type: "circle",
        source: "draft",
        filter: ["has", "radius"],
        paint: { "circle-radius": ["get", "radius"], "circle-color": ["get", "colour"], "circle-stroke-width": 1 },
      },
    ],
  },
  ...(location.hash ? {} : { bounds: state.bounds, fitBoundsOptions: { padding: 24 } }),
  hash: true,
  maxZoom: 22,
  maxPitch: 0,
  dragRotate: false,
  boxZoom: false,
  doubleClickZoom: false,
  attributionControl: false,
});

// Show a `line` in white, its `corners` so far, and the place that the next would `snap` to. Each may be false.
export function showDraft({ line, corners, snap }) {
  const dot = (coordinates, radius, colour) => [{ type: "Point", coordinates }, { radius, colour }];
  const features = [line && [line, {}], ...corners.map((corner) => dot(corner, 3, "#fff")), snap && dot(snap, 6, "#00e0a8")];
  map.getSource("draft").setData(collection(features.filter(Boolean)));
}

// The saved shape at a place, or else one close to it, or null. The ground comes last.
export function shapeAt(place) {
  const { x, y } = map.project(place);
  const hits = [[x, y], [[x - REACH_PX, y - REACH_PX], [x + REACH_PX, y + REACH_PX]]]
    .flatMap((at) => map.queryRenderedFeatures(at, { layers: ["saved-fill", "saved-line"] }))
    .map(({ properties }) => state.shapes[properties.index]);
  return hits.find((shape) => shape && !shape.is_ground) ?? hits[0] ?? null;
}

map.addControl(new NavigationControl({ showCompass: false })).addControl(new ScaleControl(), "top-left");
if (!map.isStyleLoaded()) await map.once("style.load");
onState(() => map.getSource("saved").setData(saved()));
