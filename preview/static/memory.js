// What a tab remembers of a run across a reload. No other tab shares it.

import { state } from "./run.js";

const slot = (name) => `${state.run} ${name}`;

export const recall = (name, otherwise) => JSON.parse(sessionStorage.getItem(slot(name))) ?? otherwise;
export const remember = (name, value) => sessionStorage.setItem(slot(name), JSON.stringify(value));

// Set some controls as this tab last had them, and remember them from now on.
export function keepControls(controls) {
  for (const control of controls) {
    const property = control.type === "checkbox" ? "checked" : "value";
    const keep = () => remember(`#${control.id}`, control[property]);
    control[property] = recall(`#${control.id}`, control[property]);
    control.addEventListener("input", keep);
    keep();
  }
}
