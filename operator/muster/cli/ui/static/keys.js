// The keyboard's shortcuts.

import { choose } from "./address.js";

const SELECTS = { n: "namespace", q: "queue", r: "resource" };
const TYPING_PAUSE = 1000; // after which a browser starts a new search in a select
let typed = "", typedAt = 0;

export function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = localStorage.theme = dark ? "light" : "dark";
}

// In a select, a key belongs to the browser for as long as it spells an option.
function spellsAnOption(select, { key, timeStamp }) {
  const text = (timeStamp - typedAt < TYPING_PAUSE ? typed : "") + key.toLowerCase();
  const spells = [...select.options].some((option) => option.text.toLowerCase().startsWith(text));
  [typed, typedAt] = [spells ? text : "", timeStamp];
  return spells;
}

export function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "Escape") {
    choose({ namespace: "", queue: "", node: "", work: "" }, true);
    if (target.matches("select, input")) target.blur();
  } else if (key.length > 1 || target.matches("input") || (target.matches("select") && spellsAnOption(target, event))) return;
  else if (key in SELECTS) document.getElementById(SELECTS[key]).focus();
  else if (key === "t") switchTheme();
  else if (/^[1-5]$/.test(key)) document.querySelectorAll("section")[key - 1].focus();
  else return;
  typed = "";
  event.preventDefault();
}
