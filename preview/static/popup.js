// The properties of a clicked feature, in a popup that lies over both maps and the divider.

import { Popup } from "./library.js";
import { ask, table } from "./dom.js";
import { mapAt, maps, zoomTo } from "./maps.js";

const MARGIN_PX = 6;
const main = document.querySelector("main");
const popup = new Popup({ maxWidth: "300px", closeOnClick: false, focusAfterOpen: false });

export const closePopup = () => popup.remove();

// Open the popup of the feature under a click, and return that. In an overview, zoom in instead.
export async function inspect({ point: { x, y }, lngLat }) {
  closePopup();
  const map = mapAt({ x });
  const box = [[x - 4, y - 4], [x + 4, y + 4]];
  const [hit] = [[x, y], box].flatMap((at) => map.queryRenderedFeatures(at)).filter((f) => f.sourceLayer);
  if (!hit) return null;
  if (hit.properties.id === undefined) return zoomTo(lngLat);
  const query = new URLSearchParams({ kind: hit.properties.class, id: hit.properties.id, lon: lngLat.lng, lat: lngLat.lat });
  const feature = await ask(`page/feature/${hit.source}?${query}`);
  if (feature) openPopup(feature, lngLat);
  return feature;
}

export function openPopup(feature, place) {
  popup.setLngLat(place).setDOMContent(table(feature.properties)).addTo(maps.after);
  main.append(popup.getElement()); // inside a map, the divider would cut it
  keepInView();
}

// Slide the popup as far as it takes to show all of it.
function keepInView() {
  if (!popup.isOpen()) return;
  const { style } = popup.getElement();
  style.translate = "";
  const [own, room] = [popup.getElement(), main].map((element) => element.getBoundingClientRect());
  const slide = (low, high) => Math.max(room[low] + MARGIN_PX - own[low], Math.min(room[high] - MARGIN_PX - own[high], 0));
  style.translate = `${slide("left", "right")}px ${slide("top", "bottom")}px`;
}

maps.after.on("moveend", keepInView);
