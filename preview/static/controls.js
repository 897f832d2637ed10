// The panel's controls, as this tab last had them.

import { $ } from "./dom.js";
import { keepControls } from "./memory.js";
import { state } from "./run.js";

const LARGEST_TEAM = 8;

for (let shares = 2; shares <= LARGEST_TEAM; shares += 1) {
  for (let share = 0; share < shares; share += 1) $("share").add(new Option(`${share + 1} of ${shares}`, `${share}/${shares}`));
}
$("swipe").checked = state.photos.before !== state.photos.after;
$("signature").placeholder = state.reviewer;
$("signature").value = localStorage.getItem("reviewer") ?? ""; // for a new tab
$("signature").addEventListener("input", ({ target }) => localStorage.setItem("reviewer", target.value));
$("signature").addEventListener("keydown", ({ key, target }) => key === "Enter" && target.blur());
keepControls(document.querySelectorAll("aside :is(input, select):not(#moves, #wanted)"));
