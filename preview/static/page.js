// The page: the panel, the maps and the review, joined.

import "./controls.js";
import { sayState } from "./panel.js";
import { act } from "./actions.js";
import { $, ask, say } from "./dom.js";
import { goTo, maps } from "./maps.js";
import { inspect, openPopup } from "./popup.js";
import { poll } from "./run.js";
import { isCorrecting } from "./review/correcting.js";
import { resume } from "./review/modes.js";
import { linked, select } from "./review/single.js";

// Show the feature that a `SearchRequest` names.
async function find(query) {
  const feature = await ask(`page/search?${new URLSearchParams(query)}`);
  if (!feature) throw new Error(`The map has no feature with the id ${query.id}.`);
  goTo(feature, 0);
  openPopup(feature, feature.at);
  select(feature);
}

maps.after.on("click", (event) => {
  if (isCorrecting()) return;
  say("problem", null);
  act(async () => {
    const feature = await inspect(event);
    if (feature) select(feature);
  });
});
$("search").addEventListener("submit", (event) => {
  event.preventDefault();
  $("wanted").blur();
  say("problem", null);
  if ($("wanted").value.trim() && !isCorrecting()) act(() => find({ id: $("wanted").value.trim() }));
});
const link = linked();
act(async () => (await resume()) || (link && find(link)));
poll((error) => sayState("unknown", error.message));
window.maps = maps;
