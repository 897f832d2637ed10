// How far the review has come, what is left, and what a random sample says of the list.

import { $, ask, make, pause, say } from "../dom.js";
import { sayCounts } from "../panel.js";
import { onState, state } from "../run.js";
import { HEADINGS } from "./changes.js";
import { onDecisions } from "./decisions.js";
import { selection } from "./queue.js";

const PAUSE_MS = 300;
const MOST_BLOCKS = 100; // the list of a larger run is not read until someone reviews it
let [isStale, isFetching, isWanted] = [false, false, state.blocks <= MOST_BLOCKS];

// Fetch the progress soon. Calls that come meanwhile share one further fetch.
export async function updateProgress() {
  isStale = isWanted = true;
  if (isFetching) return;
  isFetching = true;
  while (isStale) {
    await pause(PAUSE_MS);
    isStale = false;
    await ask(`page/progress?${selection()}`).then(describe, (error) => say("left", error.message));
  }
  isFetching = false;
}

const sum = (counts) => Object.values(counts).reduce((total, count) => total + count, 0);

// Show a `ReviewProgress` of server/reviewing.py.
function describe({ queued, left, listed, sample, sampled, precision }) {
  const open = sum(left);
  Object.assign($("bar"), { max: queued || 1, value: queued - open });
  say("done", `${(queued - open).toLocaleString()} of ${queued.toLocaleString()} decided`);
  const kinds = Object.entries(HEADINGS).filter(([name]) => left[name]);
  say("left", open ? `Left: ${kinds.map(([name, title]) => `${title.toLowerCase()} ${left[name].toLocaleString()}`).join(" · ")}` : "None is left.");
  for (const name of Object.keys(HEADINGS)) sayCounts(name, listed[name] ?? {});
  const totals = Object.keys(HEADINGS).filter((name) => listed[name] && name !== "candidate").map((name) => [name, sum(listed[name])]);
  $("totals").replaceChildren(...totals.map(([name, count]) => make("span", {}, make("i", { className: name }), `${count.toLocaleString()} ${name === "reshaped" ? name : HEADINGS[name].toLowerCase()}`)));
  say("precision", precision);
  const isSampling = $("order").value === "sample" && sampled < sample;
  say("sampling", isSampling ? `${precision ? "A narrower interval" : "The list's precision"} is stated once all ${sample} of a random sample are decided. So far, ${sampled} are.` : null);
}

onDecisions(updateProgress);
onState((before) => isWanted && state.revision !== before.revision && updateProgress());
if (isWanted) updateProgress();
