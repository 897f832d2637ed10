// Two maps that move as one, the switches beside them, and the state of the run.

import { LngLatBounds, Map as MapView, NavigationControl, Popup, ScaleControl } from "./maplibre/maplibre-gl.mjs";
import { $, ask, say, table } from "./dom.js";
import { Review } from "./review.js";
import { NOTHING, VECTORS, layers, style } from "./style.js";

const POLL_MS = 4000;
const main = document.querySelector("main");
const shown = (side) => (name) => (side === "before" && name === "given") || $(name).checked;
const page = { state: await ask("page/state"), revision: 0 };

const maps = Object.fromEntries(
  ["after", "before"].map((side) => [
    side,
    new MapView({
      container: side,
      style: style(side, page.state.outline, shown(side)),
      ...(side === "after" && location.hash ? {} : { bounds: page.state.bounds, fitBoundsOptions: { padding: 24 } }),
      hash: side === "after",
      maxZoom: 21,
      maxPitch: 0,
      dragRotate: false,
      attributionControl: false,
    }),
  ]),
);
const popup = new Popup({ maxWidth: "300px" });

// Put the other map where this one is.
function follow(leader) {
  if (page.following) return;
  page.following = true;
  const other = leader === maps.after ? maps.before : maps.after;
  other.jumpTo({ center: leader.getCenter(), zoom: leader.getZoom(), bearing: leader.getBearing() });
  page.following = false;
}

// Put the divider so far across the maps.
function split(percent) {
  page.split = Math.min(Math.max(percent, 0), 100);
  main.style.setProperty("--split", `${page.split}%`);
  $("divider").ariaValueNow = Math.round(page.split);
}

function applySwitches() {
  $("least").value = $("threshold").value;
  main.classList.toggle("swiping", $("swipe").checked);
  for (const [side, map] of Object.entries(maps)) {
    for (const [name, layer] of layers(side, +$("threshold").value)) {
      map.setLayoutProperty(layer.id, "visibility", shown(side)(name) ? "visible" : "none");
      if (layer.filter) map.setFilter(layer.id, layer.filter);
    }
  }
}

// Show a clicked feature's properties, or zoom in if it is only part of an overview.
async function inspect(map, { point: { x, y }, lngLat }) {
  const box = [[x - 4, y - 4], [x + 4, y + 4]];
  const [hit] = [[x, y], box].flatMap((at) => map.queryRenderedFeatures(at)).filter((f) => f.sourceLayer);
  if (!hit) return;
  if (hit.properties.id === undefined) return map.easeTo({ center: lngLat, zoom: 16 });
  const query = new URLSearchParams({ kind: hit.properties.class, id: hit.properties.id, lon: lngLat.lng, lat: lngLat.lat });
  const feature = await ask(`page/feature/${hit.source}?${query}`);
  if (!feature) return;
  review.select({ ...feature, at: lngLat.toArray(), clicked: true }, false);
  popup.setLngLat(lngLat).setDOMContent(table(feature.properties)).addTo(map);
}

// Whether the switches and the slider let a feature with these properties through.
page.wanted = ({ status, confidence }) => $(status).checked && (status !== "added" || (confidence ?? 1) >= +$("threshold").value);

// Outline a feature, or none for null, and with `fly` go to it.
page.show = (feature, fly) => {
  popup.remove();
  for (const map of Object.values(maps)) map.getSource("current").setData(feature ?? NOTHING);
  if (!feature || !fly) return;
  $("swipe").checked = false;
  applySwitches();
  const [numbers, bounds] = [feature.geometry.coordinates.flat(Infinity), new LngLatBounds()];
  for (let index = 0; index < numbers.length; index += 2) bounds.extend(numbers.slice(index, index + 2));
  maps.after.fitBounds(bounds, { padding: 60, maxZoom: 18.5, animate: false });
};

// Fetch the tiles of these layers again.
page.redraw = (names = ["map", "reshapes"]) => {
  page.revision += 1;
  for (const map of Object.values(maps)) {
    for (const name of names) map.getSource(name).setTiles([`${new URL(`tiles/${name}`, location)}/{z}/{x}/{y}?v=${page.revision}`]);
  }
};

// Fetch the run's state, and redraw if more blocks are finished.
page.refresh = async () => {
  const [before, now] = [page.state, await ask("page/state")];
  if (now.run !== before.run) throw new Error("The server now shows another run. Reload the page.");
  describe((page.state = now));
  if (page.state.revision !== before.revision) page.redraw(["imagery", "confidence", ...VECTORS]);
};

// The legend's heading for the counts, and a stripe of each class's colour for the probabilities.
function describeClasses(classes) {
  $("layers").textContent = classes.map(({ layer }) => layer.replaceAll("_", " ")).join(" · ");
  const width = 100 / classes.length;
  const stripes = classes.map(({ colour }, index) => `rgb(${colour}) ${index * width}% ${(index + 1) * width}%`);
  $("heat").style.background = `linear-gradient(90deg, ${stripes})`;
}

// One class's count for each entry of the legend. A run of version 1 has no `changes`.
function legendCounts({ kept = 0, moved = 0, added = 0, unseen = 0 } = {}, { misplaced = 0, reshapes = 0, candidates = 0 } = {}) {
  return { kept, added, unseen, moved: misplaced, routine: moved - misplaced, reshaped: reshapes, candidate: candidates };
}

// Show a `PageState` of server/state.py.
function describe({ name, credits, classes, mends, moves, trusts_map, counts, changes, finished, stage }) {
  document.title = `${name} · mapmend`;
  say("name", name);
  say("credits", credits.filter(Boolean).join(" · "));
  const waiting = stage ? `${stage.stage}: ${stage.done} of ${stage.total}` : "Not exported yet";
  say("progress", finished ? null : `${waiting}. Finished blocks are shown.`);
  $("report").hidden = !counts;
  $("moves").checked = moves;
  for (const element of document.querySelectorAll(".mending")) element.hidden = !mends;
  for (const element of document.querySelectorAll(".moving")) element.hidden = !mends || trusts_map;
  $("trusted").hidden = !mends || !trusts_map;
  describeClasses(classes);
  const rows = counts ? classes.map(({ layer }) => legendCounts(counts[layer], changes[layer])) : [];
  for (const entry of Object.keys(legendCounts())) {
    $(entry).parentElement.lastElementChild.textContent = rows.map((row) => row[entry].toLocaleString()).join(" · ");
  }
}

async function poll() {
  if (!page.state.finished) await page.refresh().catch((error) => say("progress", error.message));
  setTimeout(poll, POLL_MS);
}

describe(page.state);
split(50);
main.classList.add("swiping");
follow(maps.after);
maps.after.addControl(new NavigationControl({ showCompass: false })).addControl(new ScaleControl(), "bottom-right");
await Promise.all(Object.values(maps).map((map) => map.isStyleLoaded() || map.once("style.load")));

const review = new Review(page);
for (const map of Object.values(maps)) {
  map.on("move", () => follow(map));
  map.on("click", (event) => review.then(() => inspect(map, event)));
}
for (const input of document.querySelectorAll("section:not(#reviewer) input")) input.oninput = applySwitches;
const divider = $("divider");
divider.onpointerdown = (event) => divider.setPointerCapture(event.pointerId);
divider.onpointermove = (event) => {
  const { left, width } = main.getBoundingClientRect();
  if (divider.hasPointerCapture(event.pointerId)) split(((event.clientX - left) / width) * 100);
};
divider.onkeydown = ({ key }) => split(page.split + ({ ArrowLeft: -5, ArrowRight: 5 }[key] ?? 0));
applySwitches();
poll();
window.maps = maps;
