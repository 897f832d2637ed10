// How the layers look. The colours stay apart under colour blindness, and so do the strokes.

import { address } from "./dom.js";

// The legend's entries, from the bottom of the map up. Most are a `status` or a `change` in the tiles, or name one.
const LOOKS = {
  kept: { colour: "#ffffff", weight: 0.6, isQuiet: true },
  routine: { colour: "#f0e442", weight: 0.7 },
  unsure: { colour: "#c5ced8", fill: 0.4, isQuiet: true },
  dropped: { colour: "#7d8792", source: "dropped" },
  misplaced: { colour: "#f0e442", status: "moved" },
  candidate: { colour: "#56b4e9", source: "candidates", dashes: [1, 1] },
  added: { colour: "#56b4e9", fill: 0.15 },
  unseen: { colour: "#ff6f1f", weight: 1.4, dashes: [2, 1] },
  new: { colour: "#2f9bff", weight: 1.4, fill: 0.3 },
  gone: { colour: "#ff6f1f", weight: 1.4, fill: 0.3 },
  reshaped: { colour: "#00e0a8", source: "reshapes", weight: 1.2, fill: 0.15 },
};
// The entries that are a `change` between two photos.
export const DIFFERENCES = ["new", "gone", "unsure"];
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

// A layer each for fills, lines and dots, of the features that pass `filter`. What `isQuiet` fades out from afar.
function drawing(name, source, colour, { dashes, fill = 0, weight = 1, filter = true, isQuiet = false }) {
  const base = { source, "source-layer": source };
  const opacity = isQuiet ? ["interpolate", ["linear"], ["zoom"], 14, 0.15, 17, 1] : 1;
  const line = { "line-color": colour, "line-width": byZoom((isQuiet ? 0.5 : 2.5) * weight, 2 * weight), "line-opacity": opacity };
  const dot = { "circle-color": colour, "circle-radius": byZoom(3.5, 7), "circle-stroke-width": 1, "circle-stroke-color": "#0e1319" };
  return [
    { type: "fill", own: shaped("Polygon"), paint: { "fill-color": colour, "fill-opacity": fill } },
    { type: "line", own: ["!", shaped("Point")], paint: dashes ? { ...line, "line-dasharray": dashes } : line },
    { type: "circle", own: !isQuiet && shaped("Point"), paint: dot },
  ].map(({ own, ...layer }) => ({ ...base, ...layer, id: `${name}-${layer.type}`, filter: ["all", own, filter] }));
}

// The layers of one entry of the legend. A change is under one entry alone, and is hidden if its confidence is under `least`.
function entry(name, least) {
  const { colour, status = name, source = "map", fill = 0, ...stroke } = LOOKS[name];
  const [routine, isBetween] = [is("routine", true), ["any", is("change", "new"), is("change", "gone")]];
  const isOwn = !["added", "unseen", "kept"].includes(name) || ["!", isBetween];
  const special = { routine, dropped: true, kept: ["any", is("status", name), routine] }[name];
  const members = DIFFERENCES.includes(name) ? is("change", name) : (special ?? ["all", is("status", status), ["!", routine]]);
  const isChange = !["kept", "routine", "unsure"].includes(name);
  const sure = !isChange || [">=", ["coalesce", ["get", "confidence"], 1], least];
  const isDecided = isChange && ["has", "review"];
  return drawing(name, source, colour, { ...stroke, filter: ["all", members, isOwn, sure], fill: ["case", isDecided, 0.55, fill] });
}

// The layer of the model's confidence in a photo.
export const confidenceOf = (photo) => (photo === "earlier" ? "earlier-confidence" : "confidence");

// Every layer of one side, each with the name of the switch that shows it. `photo` is its imagery.
export function layers(side, photo, least) {
  const groups = {
    imagery: [{ id: "imagery", type: "raster", source: photo, paint: { "raster-fade-duration": 0 } }],
    confidence: [{ id: "confidence", type: "raster", source: confidenceOf(photo), paint: { "raster-opacity": 0.8 } }],
    mapped: [
      { id: "mapped-casing", type: "line", source: "mapped", paint: { "line-color": "#0e1319", "line-width": 6, "line-opacity": 0.8 } },
      { id: "mapped", type: "line", source: "mapped", paint: { "line-color": ["get", "colour"], "line-width": 3, "line-dasharray": [4, 2] } },
    ],
    given: drawing("given", "given", LABELS_COLOUR, { isQuiet: true }),
  };
  if (side === "after") for (const name of Object.keys(LOOKS)) groups[name] = entry(name, least);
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
      [confidenceOf(photo)]: raster(confidenceOf(photo)),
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
