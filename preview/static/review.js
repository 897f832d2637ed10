// Stepping through additions, unseen features and new outlines, a block at a time, and deciding on them.

import { $, ask, say } from "./dom.js";

const QUESTIONS = {
  added: (kind) => `Is there a ${kind} here? Accept adds it to the map.`,
  unseen: (kind) => `Is this ${kind} gone? Accept removes it from the map.`,
  reshaped: (kind) => `Is this the ${kind}'s outline? Accept replaces the old one.`,
};
const KEYS = { a: "accept", r: "reject", u: "undo", n: "next", p: "previous" };
const ASKED = "Step through what was added, not seen or reshaped.";

const START = { block: -1, features: [], index: -1 };

export class Review {
  place = START;
  current = null;
  history = [];
  failures = 0;
  work = Promise.resolve();

  // `page` can `show` a feature, `redraw` the map, and say whether a feature is `wanted`.
  constructor(page) {
    this.page = page;
    const actions = {
      accept: () => this.decide("accepted"),
      reject: () => this.decide("rejected"),
      undo: () => this.undo(),
      next: () => this.step(1),
      previous: () => this.step(-1),
    };
    for (const [id, action] of Object.entries(actions)) $(id).onclick = () => this.then(action);
    $("moves").onchange = ({ target: { checked } }) => this.then(() => this.send({ moves: checked }));
    addEventListener("keydown", (event) => {
      const action = actions[KEYS[event.key.toLowerCase()]];
      if (action && !(event.ctrlKey || event.metaKey || event.altKey || event.repeat)) this.then(action);
    });
  }

  // One action at a time, so that quick keys land on the features that they were meant for.
  // Those that wait behind a failed one are dropped.
  then(action) {
    const failures = this.failures;
    this.work = this.work.then(async () => {
      if (failures !== this.failures) return;
      try {
        await action();
        say("problem", null);
      } catch (error) {
        this.failures += 1;
        $("moves").checked = this.page.state.moves;
        say("problem", error.message);
      }
    });
  }

  // Post a decision, or the choice about the moves.
  async send(request) {
    const post = () => {
      const headers = { "Content-Type": "application/json", "X-Review-Token": this.page.state.token };
      return ask("page/review", { method: "POST", headers, body: JSON.stringify(request) });
    };
    try {
      await post().catch(() => this.page.refresh().then(post)); // a restarted server has a new token
    } catch (error) {
      throw new Error(`That was not saved. ${error.message}`);
    }
    if ("moves" in request) $("moves").checked = this.page.state.moves = request.moves;
  }

  async save(feature, decision) {
    const { class: kind, id } = feature.properties;
    const [lon, lat] = feature.at;
    await this.send({ kind, id, lon, lat, decision });
    for (const { properties } of [feature, ...this.place.features]) {
      if (properties.class === kind && properties.id === id) properties.review = decision;
    }
    this.page.redraw();
  }

  async decide(decision) {
    const feature = this.current;
    if (!feature) return;
    const before = feature.properties.review;
    await this.save(feature, decision);
    this.history.push({ feature, before, place: this.place });
    if (feature.clicked) this.select(feature, false);
    else await this.step(1);
  }

  async undo() {
    const { feature, before, place } = this.history.at(-1) ?? { feature: this.current, before: null, place: this.place };
    if (!feature) return;
    await this.save(feature, before);
    this.history.pop();
    this.place = place;
    this.select(feature);
  }

  // Go to the next wanted feature, or for `by` = -1 the previous. The end leads back to the start.
  async step(by, { block, features, index } = this.place) {
    const fromTheStart = block < 0;
    const skipped = ({ properties }) => !this.page.wanted(properties) || (by > 0 && $("undecided").checked && properties.review);
    for (index += by; !features[index] || skipped(features[index]); index += by) {
      if (features[index]) continue;
      const from = block + by;
      const next = from < 0 ? { block: null } : await ask(`page/queue/${from}${by < 0 ? "?back" : ""}`);
      if (next.block === null && by < 0) return;
      if (next.block === null) return fromTheStart ? this.finish() : this.step(1, START);
      ({ block, features } = next);
      index = by > 0 ? -1 : features.length;
    }
    this.place = { block, features, index };
    this.select(features[index]);
  }

  finish() {
    this.place = { ...this.place, index: this.place.features.length };
    this.select(null);
    $("question").textContent = "None is left under these switches. `mapmend export` applies the decisions.";
  }

  select(feature, fly = true) {
    const properties = feature?.properties;
    this.current = properties?.status in QUESTIONS ? feature : null;
    $("accept").disabled = $("reject").disabled = !this.current;
    $("undo").disabled = !this.history.length && !properties?.review;
    $("question").textContent = this.current ? QUESTIONS[properties.status](properties.class) : ASKED;
    const size = properties?.area_m2 ? `${Math.round(properties.area_m2)} m²` : `${Math.round(properties?.length_m)} m`;
    const isTaken = properties?.status === "reshaped" && this.page.state.takes_reshapes;
    const facts = [properties?.review ?? (isTaken ? "taken unless rejected" : "undecided"), properties?.kind, `confidence ${properties?.confidence?.toFixed(2) ?? "unknown"}`, size];
    $("detail").textContent = this.current ? facts.filter(Boolean).join(" · ") : "";
    this.page.show(this.current, fly);
  }
}
