// Two maps, the divider between them, and the switches of their layers. The map before lets every
// touch through to the map after, and follows that.

import { LngLatBounds, Map as MapView, NavigationControl, ScaleControl } from "./library.js";
import { $, address } from "./dom.js";
import { classOf, onState, state } from "./run.js";
import { NOTHING, VECTORS, confidenceOf, layers, mappedGround, style } from "./style.js";
import { SLIP_PX, home, start } from "./view.js";

const main = document.querySelector("main");
const shown = (side) => (name) => (side === "before" && name === "given") || $(name).checked;
let [split, revision] = [50, 0];

export const maps = Object.fromEntries(
  ["after", "before"].map((side) => [
    side,
    new MapView({
      container: side,
      style: style(side, state, shown(side)),
      ...(side === "after" ? start() : { interactive: false }),
      clickTolerance: SLIP_PX,
      maxZoom: 22,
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
// A small one may be shown so many zooms `closer`.
export function goTo(feature, covered, closer = 0) {
  if ($("swipe").checked) $("swipe").click();
  const [numbers, bounds] = [feature.geometry.coordinates.flat(Infinity), new LngLatBounds()];
  // The parts of a feature that is cut at the antimeridian lie side by side.
  const nearFirst = (longitude) => longitude + 360 * Math.round((numbers[0] - longitude) / 360);
  for (let index = 0; index < numbers.length; index += 2) bounds.extend([nearFirst(numbers[index]), numbers[index + 1]]);
  const maxZoom = 17.5 + closer - Math.log2(classOf(feature).scale);
  maps.after.fitBounds(bounds, { padding: { top: 30, left: 40, right: 40, bottom: 30 + covered }, maxZoom, animate: false });
}

// Fetch the tiles of these sources again.
export function redraw(names, map = maps.after) {
  revision += 1;
  for (const name of new Set(names)) map.getSource(name).setTiles([address(`tiles/${name}?v=${revision}`).replace("?", "/{z}/{x}/{y}?")]);
}

// The map that shows at a point of the screen.
export const mapAt = ({ x }) => ($("swipe").checked && x < (split / 100) * main.clientWidth ? maps.before : maps.after);

// Zoom in on a place, and leave it clear of the divider.
export function zoomTo(center) {
  const aside = $("swipe").checked ? ((split > 75 ? -1 : 1) * 15 + split - 50) / 100 : 0;
  maps.after.easeTo({ center, zoom: 16, offset: [aside * main.clientWidth, 0] });
}

// Put the map before where the map after is, unless it is hidden.
function follow() {
  if ($("swipe").checked) maps.before.jumpTo({ center: maps.after.getCenter(), zoom: maps.after.getZoom(), bearing: maps.after.getBearing() });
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
  follow();
  maps.before.getSource("current").setData(NOTHING);
  for (const [side, map] of Object.entries(maps)) {
    for (const [name, layer] of layers(side, state.photos[side], +$("threshold").value)) {
      map.setLayoutProperty(layer.id, "visibility", shown(side)(name) ? "visible" : "none");
      if (layer.filter) map.setFilter(layer.id, layer.filter);
    }
  }
}

divide(split);
follow();
maps.after.addControl(new NavigationControl({ showCompass: false })).addControl(home).addControl(new ScaleControl(), "top-left");
await Promise.all(Object.values(maps).map((map) => map.isStyleLoaded() || map.once("style.load")));

maps.after.on("move", follow);
for (const input of document.querySelectorAll(".switches input")) input.addEventListener("input", applySwitches);
const divider = $("divider");
divider.onpointerdown = (event) => divider.setPointerCapture(event.pointerId);
divider.onpointermove = (event) => {
  const { left, width } = main.getBoundingClientRect();
  if (divider.hasPointerCapture(event.pointerId)) divide(((event.clientX - left) / width) * 100);
};
divider.onkeydown = ({ key }) => void divide(split + ({ ArrowLeft: -5, ArrowRight: 5 }[key] ?? 0));
onState((before) => {
  if (state.revision === before.revision) return;
  for (const [side, map] of Object.entries(maps)) {
    redraw([state.photos[side], confidenceOf(state.photos[side]), ...VECTORS], map);
    map.getSource("mapped").setData(mappedGround(state.classes));
  }
});
applySwitches();
