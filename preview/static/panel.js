// What the panel says of the run: its name, whether it is at work, and the legend's counts.

import { $, make, say, withCode } from "./dom.js";
import { onState, state } from "./run.js";

const ended = () => `The job is finished${state.warnings.length ? ", but its map has a warning" : ""}.`;

// By the job's state: what is going on, given the stage that it has come to.
const STATES = {
  running: (stage) => `Running${stage ? `: ${stage}` : ""}. Finished blocks are shown.`,
  stopped: (stage) => `Stopped ${stage ? `at ${stage}` : "before the map was written"}. To go on:`,
  reviewed: () => `${ended()} To bring the decisions into the map's files and the report:`,
  finished: () => `${ended()}${state.stale_exports.length ? ` Out of date until you export them again: ${state.stale_exports.join(", ")}.` : ""}`,
};

// Say how the job stands. `name` is one of `STATES`, or "unknown".
export function sayState(name, words, command) {
  $("job").className = state.warnings.length && name !== "running" ? "warned" : name;
  say("progress", words);
  say("command", command);
}

// The legend's heading for the counts, and each class's colour: for its mapped ground, and its probabilities.
function describeClasses(classes) {
  const plural = ({ layer }) => layer.replaceAll("_", " ");
  $("layers").textContent = classes.map(plural).join(" · ");
  const keys = classes.filter(({ mapped }) => mapped).map((one) => make("span", {}, make("i", { style: `color: rgb(${one.colour})` }), plural(one)));
  $("grounds").lastElementChild.replaceChildren(...keys);
  $("grounds").hidden = !keys.length;
  const width = 100 / classes.length;
  const stripes = classes.map(({ colour }, index) => `rgb(${colour}) ${index * width}% ${(index + 1) * width}%`);
  $("heat").style.background = `linear-gradient(90deg, ${stripes})`;
}

// Show an entry's count for each class, given by class name, or none.
export function sayCounts(entry, counts) {
  const words = counts ? state.classes.map(({ name }) => (counts[name] ?? 0).toLocaleString()) : [];
  $(entry).parentElement.lastElementChild.textContent = words.join(" · ");
}

// The warnings, and what the run's own test says that it misses.
function describeTrust() {
  const warnings = state.warnings.map((text) => make("p", { className: "caution" }, ...withCode(text)));
  const shown = make("div", {}, ...warnings, ...state.misses.map((text) => make("p", { className: "quiet" }, text)));
  if (shown.textContent !== $("trust").textContent) $("trust").replaceChildren(shown);
}

function describe() {
  const { name, credits, classes, mends, trusts_map, counts, changes, differences, photos, older_photo, stage } = state;
  document.title = `${name} · mapmend`;
  say("name", name);
  say("credits", credits.filter(Boolean).join(" · "));
  sayState(state.state, STATES[state.state](stage && `${stage.stage}, ${stage.done} of ${stage.total}`), state.command);
  say("dates", older_photo?.note);
  $("report").hidden = !counts;
  for (const element of document.querySelectorAll(".mending")) element.hidden = !mends;
  for (const element of document.querySelectorAll(".moving")) element.hidden = !mends || trusts_map;
  for (const element of document.querySelectorAll(".two-photos")) element.hidden = photos.before === photos.after;
  $("trusted").hidden = !mends || !trusts_map;
  describeClasses(classes);
  describeTrust();
  const byClass = (count) => Object.fromEntries(classes.map(({ name, layer }) => [name, count(layer)]));
  sayCounts("kept", counts && byClass((layer) => counts[layer].kept));
  sayCounts("routine", counts && byClass((layer) => (counts[layer].moved ?? 0) - (changes[layer]?.misplaced ?? 0)));
  sayCounts("unsure", counts && byClass((layer) => differences[layer]?.unsure.features));
}

describe();
onState(describe);
