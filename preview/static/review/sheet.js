// The contact sheet: a page of chips, of which all are accepted but those that are clicked.

import { $, make, say } from "../dom.js";
import { caution, facts, worded, wordsFor } from "./changes.js";
import { chip, prefetch } from "./chip.js";
import { decide, onDecisions, see, standing } from "./decisions.js";
import { Queue, theEnd } from "./queue.js";

const CHIPS = 12;
const PAUSE_MS = 400;
const MARKS = { accepted: "✓ Accept", rejected: "✕ Reject", skipped: "? Left open" };
let [cards, queue, pause] = [[], null, null];

export const isOpen = () => !$("sheet").hidden;

// Show the undecided changes from a position of the queue on.
export async function open(start = 0) {
  queue = new Queue(start, true);
  $("sheet").hidden = false;
  await unsubmittable(turn);
}

// Hide the sheet, and return the position of its first change.
export function close() {
  $("sheet").hidden = true;
  return cards[0]?.feature.position ?? 0;
}

// Save the page's decisions, and show the next page.
export async function submit() {
  const pairs = cards.filter(({ mark }) => mark !== "skipped").map(({ feature, mark }) => [feature, mark]);
  const conflicts = await unsubmittable(async () => {
    const conflicts = pairs.length ? await decide(pairs) : [];
    await turn();
    return conflicts;
  });
  if (conflicts.length) throw new Error(`${conflicts.length} of those had just been ${[...new Set(conflicts)].join(" or ")}. That stands; the rest are saved.`);
}

// Do some work during which, and just after which, no double press can accept a page unseen.
async function unsubmittable(work) {
  clearTimeout(pause);
  $("submit").disabled = true;
  try {
    return await work();
  } finally {
    describe();
    pause = setTimeout(() => ($("submit").disabled = false), PAUSE_MS);
  }
}

// Show the next page. It has no `cards` to decide until every picture is there.
async function turn() {
  cards = [];
  $("cards").replaceChildren();
  const loading = (await queue.take(CHIPS)).map(card);
  say("empty", loading.length ? null : theEnd());
  say("cautions", caution(loading.map(({ feature }) => feature)));
  $("cards").append(...loading.map(({ element }) => element));
  $("sheet").scrollTop = 0;
  await Promise.all(loading.map(async ({ feature, button }) => button.prepend(await chip(feature))));
  cards = loading;
  if (cards.length) prefetch(queue, CHIPS);
}

function card(feature) {
  see(feature);
  const toggle = (mark) => (event) => {
    if (event.detail) event.currentTarget.blur(); // after a real click, Enter submits
    own.mark = own.mark === mark ? "accepted" : mark;
    describe();
  };
  const badge = make("b");
  const button = make("button", { className: "pictures", onclick: toggle("rejected") }, badge);
  const about = `${feature.properties.class} · ${facts(feature)}`;
  const words = make("span", { title: about }, make("strong", {}, wordsFor(feature).title), ` ${about}`);
  const skip = make("button", { title: "Not sure: leave it undecided", ariaLabel: "Not sure", onclick: toggle("skipped") }, "?");
  const own = { feature, mark: "accepted", badge, button, element: make("figure", {}, button, make("figcaption", {}, words, skip)) };
  return own;
}

function describe() {
  for (const { feature, mark, badge, button, element } of cards) {
    const verdict = standing(feature);
    element.className = verdict.review ? "taken" : mark;
    button.ariaPressed = mark === "rejected";
    badge.textContent = verdict.review ? worded(verdict) : MARKS[mark];
  }
  const count = (wanted) => cards.filter(({ mark }) => mark === wanted).length;
  $("tally").textContent = cards.length ? `Accept ${count("accepted")}, reject ${count("rejected")}` : "Go on";
}

onDecisions(describe);
