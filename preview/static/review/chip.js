// A change as two pictures, before and after.

import { ask, make } from "../dom.js";
import { CHANGES } from "./changes.js";
import { standing } from "./decisions.js";

const SVG = "http://www.w3.org/2000/svg";
const SIZE = 240; // `PICTURE` of chips.py

// A promise of a feature's element, ready to be painted. It is fetched once for each outline, unless that fails.
export function chip(feature) {
  const outline = JSON.stringify(standing(feature).outline ?? null);
  if (feature.drawn !== outline) Object.assign(feature, { chip: null, drawn: outline });
  return (feature.chip ??= draw(feature).catch((error) => {
    feature.chip = null;
    throw error;
  }));
}

// Fetch the chips of the next so many changes of a queue. A failure can wait until one is shown.
export function prefetch(queue, count) {
  const inTurn = async (features) => {
    for (const feature of features) await chip(feature);
  };
  queue.peek(count).then(inTurn).catch(() => {});
}

async function draw(feature) {
  const [{ class: kind, id }, [lon, lat]] = [feature.properties, feature.at];
  const { photos, outlines } = await ask(`page/chip/${CHANGES[feature.question].source}?${new URLSearchParams({ kind, id, lon, lat })}`);
  const sides = ["Before", "After"].map(async (alt, side) => {
    const photo = make("img", { src: photos[side], alt });
    await photo.decode();
    return make("span", { className: "side" }, photo, drawing(outlines[side]), make("small", {}, alt));
  });
  return make("span", { className: "chip" }, ...(await Promise.all(sides)));
}

function drawing(outlines) {
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", `0 0 ${SIZE} ${SIZE}`);
  for (const [classes, d] of outlines) {
    const path = svg.appendChild(document.createElementNS(SVG, "path"));
    path.setAttribute("class", classes);
    path.setAttribute("d", d);
  }
  return svg;
}
