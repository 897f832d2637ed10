// The run's state, a `PageState` of server/state.py, which is fetched again and again.

import { ask } from "./dom.js";

const POLL_MS = 2000;
const listeners = [];
export let state = await ask("page/state");

// The class of a feature.
export const classOf = ({ properties }) => state.classes.find(({ name }) => name === properties.class);

// Call `listener` with the state before, whenever the state has been fetched.
export const onState = (listener) => listeners.push(listener);

export async function refresh() {
  const now = await ask(`page/state?since=${state.decided}`);
  if (now.run !== state.run) throw new Error("The server now shows another run. Reload the page.");
  const before = state;
  state = now;
  for (const listener of listeners) listener(before);
}

// Keep the state fresh while the tab can be seen. `onError` is told of each failure.
export async function poll(onError) {
  for (;;) {
    await new Promise((wake) => setTimeout(wake, POLL_MS));
    if (!document.hidden) await refresh().catch(onError);
  }
}

// Post something to be saved. A server that now shows another run refuses it.
export async function post(path, message) {
  const headers = { "Content-Type": "application/json" };
  try {
    return await ask(`${path}?run=${state.run}`, { method: "POST", headers, body: JSON.stringify(message), priority: "high" });
  } catch (error) {
    throw new Error(`That was not saved. ${error.message}`);
  }
}
