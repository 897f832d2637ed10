// The page's elements and its requests. Text from a run is only ever set as text.

export const $ = (id) => document.getElementById(id);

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

// Return the whole URL of a path on the server, with the secret that every request needs.
export function address(path) {
  const url = new URL(path, location);
  url.searchParams.set("token", new URLSearchParams(location.search).get("token"));
  return url.href;
}

// Return a reply's JSON, or throw an error whose message is for the user.
export async function ask(path, options) {
  const reply = await fetch(address(path), options).catch(() => {
    throw new Error("The server does not answer. Is mapmend still running?");
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

// Return a table of a feature's properties and tags.
export function table(properties) {
  const { tags, ...ours } = properties;
  const element = document.createElement("table");
  for (const [name, value] of [...Object.entries(ours), ...Object.entries(tags)]) {
    if (value === null) continue;
    const row = element.insertRow();
    row.appendChild(document.createElement("th")).textContent = name;
    row.insertCell().textContent = typeof value === "object" ? JSON.stringify(value) : value;
  }
  return element;
}
