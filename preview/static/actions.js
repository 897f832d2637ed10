// What keys and buttons do. An action gets the event, and a held key counts once.

import { $, say } from "./dom.js";

let work = Promise.resolve();
let failures = 0;

// Do an action after those before it. If it fails, say why, and drop those that wait behind it.
export function act(action) {
  const before = failures;
  work = work.then(async () => {
    if (before !== failures) return;
    try {
      await action();
    } catch (error) {
      failures += 1;
      say("problem", error.message);
    }
  });
}

// A key as `bind` names it, such as "a", "enter" or "ctrl+shift+z".
function chord({ key = "", ctrlKey, metaKey, shiftKey, altKey }) {
  const isCommand = ctrlKey || metaKey;
  return [altKey && "alt", isCommand && "ctrl", isCommand && shiftKey && "shift", key.toLowerCase()].filter(Boolean).join("+");
}

// Bind an action to the button with this id, and to some keys. Both work while `when(event)` is true.
export function bind(id, keys, action, when = () => true) {
  const press = (event) => {
    if (!when(event)) return;
    say("problem", null);
    act(() => action(event));
  };
  $(id).addEventListener("click", (event) => {
    if (event.detail) event.currentTarget.blur(); // after a real click, Enter is not meant for this button
    press(event);
  });
  addEventListener("keydown", (event) => {
    const typed = "input:is([type=text], [type=search])";
    if (!keys.split(" ").includes(chord(event)) || event.target.matches?.(event.key === "Enter" ? `${typed}, button, a, summary` : typed)) return;
    event.preventDefault();
    if (!event.repeat) press(event);
  });
}
