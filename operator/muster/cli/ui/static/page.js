// Keeps the filters in the address, follows the server's summaries, and handles the keys.

import { h, show } from "./dom.js";
import { gangs } from "./gangs.js";
import { nodes } from "./nodes.js";
import { number, resourceName } from "./parts.js";
import { queues } from "./queues.js";
import { reservations } from "./reservations.js";
import { waiting } from "./waiting.js";

const LISTS = { queues, waiting, gangs, reservations };
const SELECTS = { n: "namespace", q: "queue", r: "resource" };
const byId = (id) => document.getElementById(id);
const choices = new URLSearchParams(location.search);
let source, summary, chosenNode;

function follow() {
  source?.close();
  // A browser gives one host only six connections, so a hidden tab lets go of its own.
  if (document.hidden) return;
  source = new EventSource(`events?${choices}`);
  source.onmessage = (event) => {
    const nodesBefore = JSON.stringify(summary?.nodes);
    summary = JSON.parse(event.data);
    showLink(summary.state);
    draw();
    // Thousands of cells take longer than all the rest, so the rest is painted first.
    if (JSON.stringify(summary.nodes) !== nodesBefore) requestAnimationFrame(() => setTimeout(drawNodes));
  };
  source.onerror = () => showLink("Disconnected");
}

function choose(changes) {
  for (const [name, value] of Object.entries(changes)) {
    if (value) choices.set(name, value);
    else choices.delete(name);
  }
  history.replaceState(null, "", choices.size ? `?${choices}` : location.pathname);
  follow();
}

function showLink(state) {
  byId("link").dataset.state = state;
  show(byId("link"), state);
}

function draw() {
  if (!summary) return;
  show(byId("server"), summary.server);
  show(byId("notes"), summary.notes.map((note) => h("p", null, note)));
  show(byId("totals"), summary.totals.map(([label, value]) => h("div", null, h("dt", null, label), h("dd", null, number(value)))));
  offer("namespace", ["", ...summary.namespaces], choices.get("namespace") ?? "", (name) => name || "All");
  offer("queue", ["", ...summary.queueNames], choices.get("queue") ?? "", (name) => name || "All");
  for (const [id, build] of Object.entries(LISTS)) show(byId(id), build(summary[id]));
}

function drawNodes() {
  byId("resource").parentElement.hidden = !summary.nodes;
  if (summary.nodes) offer("resource", summary.nodes.resources, summary.nodes.resource, resourceName);
  show(byId("nodes"), nodes(summary.nodes, chosenNode));
}

function offer(id, names, chosen, label) {
  show(byId(id), [...new Set([...names, chosen])].map((name) => h("option", { value: name, "data-key": name }, label(name))));
  if (byId(id).value !== chosen) byId(id).value = chosen;
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = localStorage.theme = dark ? "light" : "dark";
}

function chooseNode(name) {
  chosenNode = name;
  drawNodes();
}

function moveInMap(map, key) {
  const cells = [...map.children];
  const across = cells.filter((cell) => cell.offsetTop === cells[0].offsetTop).length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[key];
  const next = cells[cells.findIndex((cell) => cell.ariaSelected === "true") + step];
  if (next) chooseNode(next.dataset.node);
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "Escape") {
    choose({ namespace: "", queue: "" });
    if (target.matches("select")) target.blur();
  } else if (target.matches("select")) return; // there, letters pick an option
  else if (target.matches(".map") && key.startsWith("Arrow")) moveInMap(target, key);
  else if (key in SELECTS) byId(SELECTS[key]).focus();
  else if (key === "t") switchTheme();
  else if (/^[1-5]$/.test(key)) document.querySelectorAll("section")[key - 1].focus();
  else return;
  event.preventDefault();
});

document.addEventListener("click", ({ target }) => {
  const { queue, more, node } = target.dataset;
  if (queue) choose({ queue: queue === choices.get("queue") ? "" : queue });
  if (more) choose({ [more]: 4 * summary[more].rows.length });
  if (node) chooseNode(node);
});

for (const id of Object.values(SELECTS)) byId(id).addEventListener("change", () => choose({ [id]: byId(id).value }));
byId("theme").addEventListener("click", switchTheme);
document.addEventListener("visibilitychange", follow);
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
setInterval(draw, 5000); // ages and countdowns move while the cluster does not
follow();
