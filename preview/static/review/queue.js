// The changes that the switches let through, in the chosen order, fetched a little ahead.

import { $, ask } from "../dom.js";
import { HEADINGS } from "./changes.js";
import { featureKey, isSaving, standing } from "./decisions.js";

// The query of a `Selection` of server/messages.py.
export function selection() {
  const [share, shares] = $("share").value.split("/");
  const changes = Object.keys(HEADINGS).filter((name) => $(name).checked);
  return new URLSearchParams({ changes, least: $("threshold").value, order: $("order").value, share, shares });
}

// The change before a position, decided or not.
export async function before(position) {
  return position > 0 ? (await ask(`page/queue/${position - 1}?back&${selection()}`)).features.at(-1) : undefined;
}

export class Queue {
  // With `undecided`, it skips what anyone has decided.
  constructor(start, undecided) {
    Object.assign(this, { undecided, query: `${selection()}&undecided=${undecided}`, ahead: [], skipped: new Set() });
    this.next = start; // the first position that is not fetched, or null at the end
  }

  // Leave out a change whose decision is on its way.
  skip(feature) {
    this.skipped.add(featureKey(feature));
  }

  // The next so many changes, or all that are left.
  async peek(count) {
    const isDecided = (feature) => standing(feature).review || (isSaving() && this.skipped.has(featureKey(feature)));
    const open = () => (this.ahead = this.ahead.filter((feature) => !(this.undecided && isDecided(feature))));
    while (open().length < count && this.next !== null) await (this.fetching ??= this.fetch());
    return this.ahead.slice(0, count);
  }

  // The same, and go past them. The end leads back to what was skipped, but a sample's end is a halt.
  async take(count) {
    let features = await this.peek(count);
    if (!features.length) {
      this.next = 0;
      if ($("order").value !== "sample") features = await this.peek(count);
      this.next ??= features.length ? null : 0;
    }
    this.ahead = this.ahead.filter((feature) => !features.includes(feature));
    return features;
  }

  async fetch() {
    try {
      const { block, features } = await ask(`page/queue/${this.next}?${this.query}`);
      this.ahead.push(...features);
      this.next = block === null ? null : block + 1;
    } finally {
      this.fetching = null;
    }
  }
}

// What to say when a queue has nothing more.
export const theEnd = () =>
  $("order").value === "sample"
    ? "That is the end of the sample. Go on for any that were skipped, or for a larger one."
    : "None is left under these switches.";
