// The state on the server, a `PageState` or a `DrawingState`, which is fetched again and again.

import { ask, pause, say } from "./dom.js";

const POLL_MS = 2000;
const listeners = [];
let [asked, answered] = [0, 0];
export let state;
while (!(state = await ask("page/state").catch((error) => say("problem", error.message)))) await pause(POLL_MS);
say("problem", null);

// The class of a feature.
export const classOf = ({ properties }) => state.classes.find(({ name }) => name === properties.class);

// Call `listener` with the state before, whenever the state has been fetched.
export const onState = (listener) => listeners.push(listener);

export async function refresh(options) {
  const turn = (asked += 1);
  const now = await ask(`page/state?since=${state.decided}`, options);
  if (now.run !== state.run) throw new Error("The server now shows another run. Reload the page.");
  if (turn < answered) return; // a later request has overtaken it
  const before = state;
  [state, answered] = [now, turn];
  for (const listener of listeners) listener(before);
}

// Keep the state fresh while the tab can be seen. `onError` is told of each failure.
export async function poll(onError) {
  const look = () => document.hidden || refresh().catch(onError);
  document.addEventListener("visibilitychange", look);
  for (;;) await pause(POLL_MS).then(look);
}
