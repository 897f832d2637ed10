// The kinds of change, and the words for one.

import { state } from "../run.js";

// By a feature's `question`, which is also its entry in the legend: the source that draws it, and what is asked.
export const CHANGES = {
  added: { source: "map", title: "Added", asks: (kind) => `Is there a ${kind} here? Accept adds it to the map.` },
  unseen: { source: "map", title: "Not seen", asks: (kind) => `Is this ${kind} gone? Accept removes it from the map.` },
  reshaped: { source: "reshapes", title: "New outline", asks: (kind) => `Is this the ${kind}'s outline? Accept replaces the old one.` },
  misplaced: { source: "map", title: "Misplaced", asks: (kind) => `Does this ${kind} belong here? Reject moves it only with its neighbours.` },
  candidate: { source: "candidates", title: "Candidate", asks: (kind) => `Is there a ${kind} here after all? Accept adds it to the map.` },
};

// Other words for a change that lies between two photos, by its key in `CHANGES` and its `change`.
const BETWEEN_PHOTOS = {
  "added new": { title: "New", asks: (kind) => `Is this ${kind} new? Accept adds it to the map.` },
  "added gone": { title: "Gone, never mapped", asks: (kind) => `Was a ${kind} lost here? Reject takes it off the list.` },
  "unseen gone": { title: "Gone" },
  "reshaped reshaped": { title: "Reshaped" },
};

// By each entry of the legend that holds changes, its title.
export const HEADINGS = { new: "New", gone: "Gone", ...Object.fromEntries(Object.entries(CHANGES).map(([name, { title }]) => [name, title])) };

// The `title` of a feature that is a change, and what it `asks`.
export const wordsFor = (feature) => ({ ...CHANGES[feature.question], ...BETWEEN_PHOTOS[`${feature.question} ${feature.properties.change}`] });

// What to know before accepting these features, if any is not seen in a photo that is older than the map. Else null.
export function caution(features) {
  const { photo_dates = [], note } = state.older_photo ?? {};
  const isInDoubt = ({ question, properties }) => question === "unseen" && photo_dates.includes(properties.imagery_date);
  return features.some(isInDoubt) ? `${note} Reject what is newly built, as accepting removes it from the map.` : null;
}

// A few facts on a change, in one line.
export function facts({ properties: { kind, confidence, area_m2, length_m, dx_m, dy_m, routine, change } }) {
  const size = area_m2 ? `${Math.round(area_m2)} m²` : length_m && `${Math.round(length_m)} m`;
  const move = routine === false && `moved ${Math.hypot(dx_m, dy_m).toFixed(1)} m`;
  const between = { same: "in both photos", unsure: "change unsure" }[change];
  return [kind, between, Number.isFinite(confidence) && `confidence ${confidence.toFixed(2)}`, size, move].filter(Boolean).join(" · ");
}

// A decision in words, such as "accepted by Ana".
export const worded = ({ review, reviewer }) => (reviewer ? `${review} by ${reviewer}` : review);
