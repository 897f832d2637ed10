// How the layers look. The colours stay apart under colour blindness, and so do the strokes.

import { address } from "./dom.js";

// The legend's entries, from the bottom of the map up. All but `routine` and `dropped` are a `status` in the tiles, or name one.
const LOOKS = {
  kept: { colour: "#ffffff", weight: 0.6 },
  routine: { colour: "#f0e442", weight: 0.7 },
  dropped: { colour: "#7d8792", source: "dropped" },
  misplaced: { colour: "#f0e442", status: "moved" },
  candidate: { colour: "#56b4e9", source: "candidates", dashes: [1, 1] },
  added: { colour: "#56b4e9", fill: 0.15 },
  unseen: { colour: "#ff6f1f", weight: 1.4, dashes: [2, 1] },
  reshaped: { colour: "#00e0a8", source: "reshapes", weight: 1.2, fill: 0.15 },
};
// The fill of each `change` between two photos. It lies under the feature's outline.
export const DIFFERENCES = { new: "#0072b2", gone: "#d55e00", unsure: "#c5ced8" };
export const LABELS_COLOUR = "#ff8ad1";
export const VECTORS = ["given", "map", "reshapes", "candidates", "dropped"];
export const NOTHING = { type: "FeatureCollection", features: [] };

const is = (name, value) => ["==", ["get", name], value];
const shaped = (type) => ["==", ["geometry-type"], type];
const byZoom = (far, near) => ["interpolate", ["linear"], ["zoom"], 12, far, 18, near];

const tiles = (name) => address(`tiles/${name}.json`);
export const raster = (name) => ({ type: "raster", url: tiles(name), tileSize: 256 });

// What lies under the imagery. It needs the source `area`.
export const BACKDROP = [
  { id: "ground", type: "background", paint: { "background-color": "#0e1319" } },
  { id: "area", type: "fill", source: "area", paint: { "fill-color": "#2b3542" } },
];

// The GeoJSON of the classes' mapped ground.
export function mappedGround(classes) {
  const feature = ({ mapped, colour }) => ({ type: "Feature", geometry: mapped, properties: { colour: `rgb(${colour})` } });
  return { ...NOTHING, features: classes.filter(({ mapped }) => mapped).map(feature) };
}

// A layer each for fills, lines and dots, of the features that pass `filter`.
function drawing(name, source, colour, { dashes, fill = 0, weight = 1, filter = true }) {
  const base = { source, "source-layer": source };
  const line = { "line-color": colour, "line-width": byZoom(0.5 * weight, 2 * weight) };
  const dot = { "circle-color": colour, "circle-radius": byZoom(1.2, 7) };
  return [
    { type: "fill", own: shaped("Polygon"), paint: { "fill-color": colour, "fill-opacity": fill } },
    { type: "line", own: ["!", shaped("Point")], paint: dashes ? { ...line, "line-dasharray": dashes } : line },
    { type: "circle", own: shaped("Point"), paint: dot },
  ].map(({ own, ...layer }) => ({ ...base, ...layer, id: `${name}-${layer.type}`, filter: ["all", own, filter] }));
}

// The layers of one entry of the legend. Additions and candidates with a confidence under `least` are hidden.
function entry(name, least) {
  const { colour, status = name, source = "map", fill = 0, ...stroke } = LOOKS[name];
  const routine = is("routine", true);
  const members = { routine, dropped: true, kept: ["any", is("status", name), routine] }[name] ?? ["all", is("status", status), ["!", routine]];
  const sure = !["added", "candidate"].includes(name) || [">=", ["coalesce", ["get", "confidence"], 1], least];
  const isDecided = !["kept", "routine"].includes(name) && ["has", "review"];
  return drawing(name, source, colour, { ...stroke, filter: ["all", members, sure], fill: ["case", isDecided, 0.55, fill] });
}

// Every layer of one side, each with the name of the switch that shows it. `photo` is its imagery.
export function layers(side, photo, least) {
  const groups = {
    imagery: [{ id: "imagery", type: "raster", source: photo, paint: { "raster-fade-duration": 0 } }],
    confidence: [{ id: "confidence", type: "raster", source: "confidence", paint: { "raster-opacity": 0.8 } }],
    mapped: [
      { id: "mapped-casing", type: "line", source: "mapped", paint: { "line-color": "#0e1319", "line-width": 6, "line-opacity": 0.8 } },
      { id: "mapped", type: "line", source: "mapped", paint: { "line-color": ["get", "colour"], "line-width": 3, "line-dasharray": [4, 2] } },
    ],
    given: drawing("given", "given", LABELS_COLOUR, {}),
  };
  if (side === "after") {
    for (const name of Object.keys(DIFFERENCES)) groups[name] = drawing(name, "map", DIFFERENCES[name], { fill: 0.4, weight: 2, filter: is("change", name) });
    for (const name of Object.keys(LOOKS)) groups[name] = entry(name, least);
  }
  return Object.entries(groups).flatMap(([name, group]) => group.map((layer) => [name, layer]));
}

// The MapLibre style of one side of a run's state. `shown` says whether the switch of a name is on.
export function style(side, { photos, outline, classes }, shown) {
  const photo = photos[side];
  const visible = ([name, layer]) => ({ ...layer, layout: { visibility: shown(name) ? "visible" : "none" } });
  return {
    version: 8,
    sources: {
      [photo]: raster(photo),
      confidence: raster("confidence"),
      ...Object.fromEntries(VECTORS.map((name) => [name, { type: "vector", url: tiles(name) }])),
      area: { type: "geojson", data: outline },
      mapped: { type: "geojson", data: mappedGround(classes) },
      current: { type: "geojson", data: NOTHING },
    },
    layers: [
      ...BACKDROP,
      ...layers(side, photo, 0).map(visible),
      { id: "current", type: "line", source: "current", paint: { "line-color": "#fff", "line-width": 2, "line-gap-width": 7 } },
    ],
  };
}
