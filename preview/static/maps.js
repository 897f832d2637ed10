// Two maps that move as one, the divider between them, and the switches of their layers.

import { LngLatBounds, Map as MapView, NavigationControl, ScaleControl } from "./library.js";
import { $, address } from "./dom.js";
import { classOf, onState, state } from "./run.js";
import { NOTHING, VECTORS, layers, mappedGround, style } from "./style.js";

const main = document.querySelector("main");
const shown = (side) => (name) => (side === "before" && name === "given") || $(name).checked;
let [split, revision, following] = [50, 0, false];

export const maps = Object.fromEntries(
  ["after", "before"].map((side) => [
    side,
    new MapView({
      container: side,
      style: style(side, state, shown(side)),
      ...(side === "after" && location.hash ? {} : { bounds: state.bounds, fitBoundsOptions: { padding: 24 } }),
      hash: side === "after",
      maxZoom: 21,
      maxPitch: 0,
      dragRotate: false,
      fadeDuration: 0,
      attributionControl: false,
    }),
  ]),
);

// Outline a feature, or none for null.
export function outline(feature) {
  for (const map of $("swipe").checked ? Object.values(maps) : [maps.after]) map.getSource("current").setData(feature?.geometry ?? NOTHING);
}

// Put a feature in the middle of the map, less so many pixels at the bottom, with no divider over it.
export function goTo(feature, covered) {
  if ($("swipe").checked) $("swipe").click();
  const [numbers, bounds] = [feature.geometry.coordinates.flat(Infinity), new LngLatBounds()];
  // The parts of a feature that is cut at the antimeridian lie side by side.
  const nearFirst = (longitude) => longitude + 360 * Math.round((numbers[0] - longitude) / 360);
  for (let index = 0; index < numbers.length; index += 2) bounds.extend([nearFirst(numbers[index]), numbers[index + 1]]);
  const maxZoom = 17.5 - Math.log2(classOf(feature).scale);
  maps.after.fitBounds(bounds, { padding: { top: 30, left: 40, right: 40, bottom: 30 + covered }, maxZoom, animate: false });
}

// Fetch the tiles of these sources again.
export function redraw(names, map = maps.after) {
  revision += 1;
  for (const name of new Set(names)) map.getSource(name).setTiles([address(`tiles/${name}?v=${revision}`).replace("?", "/{z}/{x}/{y}?")]);
}

// Put the other map where this one is, unless it is hidden.
function follow(leader) {
  if (following || !$("swipe").checked) return;
  following = true;
  const other = leader === maps.after ? maps.before : maps.after;
  other.jumpTo({ center: leader.getCenter(), zoom: leader.getZoom(), bearing: leader.getBearing() });
  following = false;
}

// Put the divider so far across the maps.
function divide(percent) {
  split = Math.min(Math.max(percent, 0), 100);
  main.style.setProperty("--split", `${split}%`);
  $("divider").ariaValueNow = Math.round(split);
}

function applySwitches() {
  $("least").value = $("threshold").value;
  main.classList.toggle("swiping", $("swipe").checked);
  follow(maps.after);
  maps.before.getSource("current").setData(NOTHING);
  for (const [side, map] of Object.entries(maps)) {
    for (const [name, layer] of layers(side, state.photos[side], +$("threshold").value)) {
      map.setLayoutProperty(layer.id, "visibility", shown(side)(name) ? "visible" : "none");
      if (layer.filter) map.setFilter(layer.id, layer.filter);
    }
  }
}

divide(split);
follow(maps.after);
maps.after.addControl(new NavigationControl({ showCompass: false })).addControl(new ScaleControl(), "top-left");
await Promise.all(Object.values(maps).map((map) => map.isStyleLoaded() || map.once("style.load")));

for (const map of Object.values(maps)) map.on("move", () => follow(map));
for (const input of document.querySelectorAll(".switches input")) input.addEventListener("input", applySwitches);
const divider = $("divider");
divider.onpointerdown = (event) => divider.setPointerCapture(event.pointerId);
divider.onpointermove = (event) => {
  const { left, width } = main.getBoundingClientRect();
  if (divider.hasPointerCapture(event.pointerId)) divide(((event.clientX - left) / width) * 100);
};
divider.onkeydown = ({ key }) => divide(split + ({ ArrowLeft: -5, ArrowRight: 5 }[key] ?? 0));
onState((before) => {
  if (state.revision === before.revision) return;
  for (const [side, map] of Object.entries(maps)) {
    redraw([state.photos[side], "confidence", ...VECTORS], map);
    map.getSource("mapped").setData(mappedGround(state.classes));
  }
});
applySwitches();
