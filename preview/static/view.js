// Where a map begins, and its way back to the whole area.

import { make } from "./dom.js";
import { state } from "./run.js";

const WHOLE = { padding: 24, animate: false };
// A pointer that moves less between press and release has clicked.
export const SLIP_PX = 6;

// The options of a map that begins where the address says, if that is on the run's area, and else shows all of it.
export function start() {
  const [zoom, latitude, longitude] = location.hash.slice(1).split("/").map(parseFloat);
  const [west, south, east, north] = state.bounds;
  const margin = 360 / 2 ** zoom;
  const isNear = (value, low, high) => value >= low - margin && value <= high + margin;
  if (zoom >= 9 && isNear(latitude, south, north) && [0, 360].some((turn) => isNear(longitude + turn, west, east))) return { hash: true };
  history.replaceState(null, "", location.search);
  return { hash: true, bounds: state.bounds, fitBoundsOptions: WHOLE };
}

// A control with the button that shows the whole area.
export const home = {
  onAdd(map) {
    const words = "Show the whole area";
    const button = make("button", { title: words, ariaLabel: words, className: "home", onclick: () => map.fitBounds(state.bounds, WHOLE) }, "⌂");
    return make("div", { className: "maplibregl-ctrl maplibregl-ctrl-group" }, button);
  },
};
