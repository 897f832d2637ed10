// The contact sheet: a page of chips. A card's mark lasts until it is changed, whatever else the reviewer does.

import { $, make, say } from "../dom.js";
import { recall, remember } from "../memory.js";
import { caution, facts, worded, wordsFor } from "./changes.js";
import { chip, prefetch } from "./chip.js";
import { decide, featureKey, isSaving, onDecisions, see, standing } from "./decisions.js";
import { Queue, theEnd } from "./queue.js";

const CHIPS = 12;
const LOOK_MS = 400; // a press that comes sooner after a page was meant for the one before
const MARKS = { accepted: ["✓", "Accept"], rejected: ["✕", "Reject"], skipped: ["?", "Not sure"] };
const marks = recall("marks", {});
const inSight = new IntersectionObserver(noteSeen, { threshold: 0.7 });
let [cards, queue, shownAt] = [[], null, Infinity];

export const isOpen = () => !$("sheet").hidden;

// Whether a press or a click can be meant for this page.
export const isMeant = ({ timeStamp, detail }) => isOpen() && timeStamp > shownAt + LOOK_MS && !(detail > 1) && !isSaving();

// Show the undecided changes from a position of the queue on. `first` are shown before them, decided or not.
export async function open(start = 0, first = []) {
  queue = new Queue(start, true);
  $("sheet").hidden = false;
  await turn(first);
}

// Hide the sheet, and return the position of its first change.
export function close() {
  $("sheet").hidden = true;
  remember("sheet", null);
  return cards[0]?.feature.position ?? 0;
}

// Save the page's decisions, and show the next page.
export async function submit() {
  const decided = cards.filter((card) => outcome(card) !== "skipped");
  if (decided.length) decide(decided.map((card) => [card.feature, outcome(card)]));
  for (const { feature } of decided) queue.skip(feature);
  await turn();
}

// A card's own mark. Without one, a change that has been on the screen is accepted, unless it is a deletion.
// What someone has decided is left so, until the card is marked in sight of that.
function outcome({ feature, wasSeen }) {
  const { review, uid } = standing(feature);
  if (review && feature.markedOver !== uid) return "skipped";
  return marks[featureKey(feature)] ?? (wasSeen && feature.question !== "unseen" ? "accepted" : "skipped");
}

// Show the next page. It has no `cards` to decide until every picture is there.
async function turn(first = []) {
  [cards, shownAt] = [[], Infinity];
  inSight.disconnect();
  $("cards").replaceChildren();
  describe();
  const loading = (first.length ? first : await queue.take(CHIPS)).map(card);
  remember("sheet", loading[0]?.feature.position ?? 0);
  say("empty", loading.length ? null : theEnd());
  say("cautions", caution(loading.map(({ feature }) => feature)));
  $("cards").append(...loading.map(({ element }) => element));
  $("sheet").scrollTop = 0;
  await Promise.all(loading.map(async ({ feature, button }) => button.prepend(await chip(feature))));
  [cards, shownAt] = [loading, performance.now()];
  for (const { element } of cards) inSight.observe(element);
  describe();
  if (cards.length) prefetch(queue, CHIPS);
}

function noteSeen(entries) {
  for (const card of cards) card.wasSeen ||= entries.some(({ target, isIntersecting }) => isIntersecting && target === card.element);
  describe();
}

function card(feature) {
  see(feature);
  const toggle = (mark) => (event) => {
    if (event.detail) event.currentTarget.blur(); // after a real click, Enter submits
    const key = featureKey(feature);
    const { review, uid } = standing(feature);
    if (marks[key] === mark && (!review || feature.markedOver === uid)) delete marks[key];
    else marks[key] = mark;
    feature.markedOver = marks[key] && uid;
    see(feature);
    remember("marks", marks);
    describe();
  };
  const badge = make("b");
  const button = make("button", { className: "pictures", onclick: toggle("rejected") }, badge);
  const about = `${feature.properties.class} · ${facts(feature)}`;
  const words = make("span", { title: about }, make("strong", {}, wordsFor(feature).title), ` ${about}`);
  const choices = Object.entries(MARKS).map(([mark, [sign, title]]) => make("button", { title, ariaLabel: title, value: mark, onclick: toggle(mark) }, sign));
  return { feature, badge, button, choices, element: make("figure", {}, button, make("figcaption", {}, words, ...choices)) };
}

function describe() {
  for (const card of cards) {
    const [verdict, mark] = [standing(card.feature), outcome(card)];
    const isTaken = verdict.review && mark === "skipped";
    card.element.className = `${isTaken ? "taken" : mark} ${card.feature.question === "unseen" ? "deletion" : ""}`;
    card.button.ariaPressed = mark === "rejected";
    for (const choice of card.choices) choice.ariaPressed = choice.value === mark;
    card.badge.textContent = isTaken ? worded(verdict) : mark === "skipped" ? "? Left open" : MARKS[mark].join(" ");
  }
  const count = (wanted) => cards.filter((card) => outcome(card) === wanted).length;
  const open = count("skipped") ? `, leave ${count("skipped")}` : "";
  $("tally").textContent = cards.length ? `Accept ${count("accepted")}, reject ${count("rejected")}${open}` : "Go on";
}

onDecisions(describe);
