// The drawing's shapes: those on disk, with the edits that wait to be saved. An edit has a shape to `remove`, one to `add`, or both.

import { say } from "../dom.js";
import { pathsOf } from "../editing/corners.js";
import { recall, remember } from "../memory.js";
import { Outbox } from "../outbox.js";
import { onState, refresh, state } from "../run.js";

const REMEMBERED_EDITS = 200;
const listeners = [];
const tell = () => listeners.forEach((listener) => listener());
const outbox = new Outbox("page/edit", settle, tell);
let [done, undone] = recall("edits", [[], []]);

// What tells a shape from any other. Its id alone does not, as other programs copy those.
export function keyOf({ id, geometry }) {
  const corners = pathsOf(geometry.coordinates).flat().map(([x, y]) => `${x.toFixed(8)} ${y.toFixed(8)}`);
  return JSON.stringify([id, ...[...new Set(corners)].sort()]);
}

export function shapes() {
  return outbox.waiting.reduce((before, { remove, add }) => {
    const gone = [remove, add].filter(Boolean).map(keyOf);
    return [...before.filter((shape) => !gone.includes(keyOf(shape))), ...(add ? [add] : [])];
  }, state.shapes);
}

// Call `listener` whenever the shapes may have changed.
export const onShapes = (listener) => listeners.push(listener);
export const canUndo = () => done.length > 0;
export const canRedo = () => undone.length > 0;

function keep(edits, takenBack) {
  remember("edits", ([done, undone] = [edits.slice(-REMEMBERED_EDITS), takenBack]));
}

export function save(edit) {
  keep([...done, edit], []);
  outbox.send(edit);
}

export function undo() {
  const edit = done.at(-1);
  keep(done.slice(0, -1), [...undone, edit]);
  outbox.send({ remove: edit.add, add: edit.remove });
}

export function redo() {
  const edit = undone.at(-1);
  keep([...done, edit], undone.slice(0, -1));
  outbox.send(edit);
}

// An edit stops waiting only once it has been read back from the disk.
async function settle(edit, reply) {
  if (!(reply instanceof Error)) return refresh(outbox.reach);
  say("problem", `That was not saved. ${reply.message}`);
  keep(done.filter((other) => JSON.stringify(other) !== JSON.stringify(edit)), undone);
}

onState(tell);
