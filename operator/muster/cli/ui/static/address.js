// The choices, which live in the address so that Back, Reload and links work.

const FILTERS = ["namespace", "queue", "resource", "rack", "node", "work"];
const LOCAL = ["why", "span", "from"]; // the stream does not depend on these

const all = () => new URLSearchParams(location.search);
export const chosen = (name) => all().get(name) ?? "";
export const filters = () => JSON.stringify(FILTERS.map(chosen));

export function query() {
  const choices = all();
  for (const name of LOCAL) choices.delete(name);
  return choices.toString();
}

// A filter is a step in the history. Opening a row, zooming and typing are not.
export function choose(changes, step = false) {
  const choices = all();
  for (const [name, value] of Object.entries(changes)) {
    if (value) choices.set(name, value);
    else choices.delete(name);
  }
  if (choices.toString() === all().toString()) return;
  history[step ? "pushState" : "replaceState"](null, "", choices.size ? `?${choices}` : location.pathname);
  dispatchEvent(new Event("choice"));
}

export function onChoice(listener) {
  for (const name of ["choice", "popstate"]) addEventListener(name, listener);
}
