// The page's elements and its requests. Text from a run is only ever set as text.

const PATIENCE_MS = 120_000; // the first list of a large run takes long

export const $ = (id) => document.getElementById(id);
export const pause = (ms) => new Promise((wake) => setTimeout(wake, ms));
export const newId = () => [...crypto.getRandomValues(new Uint32Array(2))].map((n) => n.toString(16).padStart(8, "0")).join("");

// Return a new element with these properties and children.
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// Do something once what has changed so far is on the screen.
export const afterPaint = (action) => requestAnimationFrame(() => setTimeout(action));

// Set an element's text, and hide it if there is none.
export function say(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text ?? ""; // or a selection in it would be lost
  $(id).hidden = !text;
}

// A message's words as nodes, with code where it has backticks.
export const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? make("code", {}, part) : part));

// The secret is kept for links that lack it, and for tabs that have outlasted a server.
const TOKEN = new URLSearchParams(location.search).get("token");
localStorage.setItem("token", TOKEN);

// Return the whole URL of a path on the server, with the secret that every request needs.
export function address(path, token = TOKEN) {
  const url = new URL(path, location);
  url.searchParams.set("token", token);
  return url.href;
}

// Return a reply's JSON, or throw an error whose message is for the user, with any HTTP `status`.
export async function ask(path, { token, patience = PATIENCE_MS, ...options } = {}) {
  let reply, text;
  try {
    reply = await fetch(address(path, token), { signal: AbortSignal.timeout(patience), ...options });
    text = await reply.text();
  } catch {
    throw new Error("The server does not answer. Is mapmend still running?");
  }
  if (!reply.ok) throw Object.assign(new Error(text), { status: reply.status });
  return JSON.parse(text);
}

// Return a table of a feature's properties and tags.
export function table(properties) {
  const { tags, uid, outline, ...ours } = properties;
  const element = document.createElement("table");
  for (const [name, value] of [...Object.entries(ours), ...Object.entries(tags)]) {
    if (value === null) continue;
    const row = element.insertRow();
    row.appendChild(document.createElement("th")).textContent = name;
    row.insertCell().textContent = typeof value === "object" ? JSON.stringify(value) : value;
  }
  return element;
}
