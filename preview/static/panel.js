// What the panel says of the run: its name, whether it is at work, and the legend's counts.

import { $, make, say } from "./dom.js";
import { onState, state } from "./run.js";
import { DIFFERENCES } from "./style.js";

// By the job's state: what is going on, given the stage that it has come to.
const STATES = {
  running: (stage) => `Running${stage ? `: ${stage}` : ""}. Finished blocks are shown.`,
  stopped: (stage) => `Stopped ${stage ? `at ${stage}` : "before the map was written"}. To go on:`,
  reviewed: () => "The job is finished. To bring the decisions into the map's files and the report:",
  finished: () => `The job is finished.${state.stale_exports.length ? ` Out of date until you export them again: ${state.stale_exports.join(", ")}.` : ""}`,
};

// Say how the job stands. `name` is one of `STATES`, or "unknown".
export function sayState(name, words, command) {
  $("job").className = name;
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

// One class's count for each entry of the legend. A job that does not mend has no `changes`.
function legendCounts({ kept = 0, moved = 0, added = 0, unseen = 0 } = {}, { misplaced = 0, reshapes = 0, candidates = 0 } = {}) {
  return { kept, added, unseen, misplaced, routine: moved - misplaced, reshaped: reshapes, candidate: candidates };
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
  const rows = counts ? classes.map(({ layer }) => legendCounts(counts[layer], changes[layer])) : [];
  for (const entry of Object.keys(legendCounts())) {
    $(entry).parentElement.lastElementChild.textContent = rows.map((row) => row[entry].toLocaleString()).join(" · ");
  }
  for (const entry of Object.keys(DIFFERENCES)) {
    $(entry).parentElement.lastElementChild.textContent = Object.values(differences).map((row) => row[entry].features.toLocaleString()).join(" · ");
  }
}

describe();
onState(describe);
