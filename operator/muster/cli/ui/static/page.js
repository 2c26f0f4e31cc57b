// Draws the page from the stream, and turns clicks into choices.

import { choose, chosen, onChoice } from "./address.js";
import { h, show } from "./dom.js";
import { gangs } from "./gangs.js";
import { onKey, switchTheme } from "./keys.js";
import { nodes } from "./nodes.js";
import { amount, number, resourceName, span } from "./parts.js";
import { queues } from "./queues.js";
import { Stream } from "./stream.js";
import { time } from "./time.js";
import { waiting } from "./waiting.js";
import { followWhy } from "./why.js";

const SECTIONS = { queues, waiting, nodes, time, gangs };
const SEARCHES = ["node", "work"];
const byId = (id) => document.getElementById(id);
const stream = new Stream((isNew) => (isNew ? draw() : drawLink()));
let expanding; // the list whose "Show more" was pressed, and how many rows it had

function drawLink() {
  const { state, problem, age, server } = stream.link;
  const wrong = !state.startsWith("Live") && state !== "Connecting";
  byId("link").dataset.state = state;
  byId("link").title = problem;
  show(byId("link"), state === "Live" && age >= 5 ? `Live, ${span(age)} old` : state);
  show(byId("server"), server);
  document.title = wrong && !document.hidden ? `${state} · Muster` : "Muster";
  document.body.classList.toggle("wrong", wrong);
  byId("alarm").hidden = !wrong;
  const effect = state === "Operator down" ? "Nothing is admitted, and its statuses are" : "The data is";
  show(byId("alarm"), problem.replace(/^(?!muster)./, (c) => c.toUpperCase()), ". ", stream.summary && h("b", null, `${effect} ${span(age)} old.`));
  document.body.style.setProperty("--header", `${document.querySelector("header").offsetHeight}px`);
  // What was sent for another filter is dimmed while the next is on its way, and else not shown.
  const absent = !stream.summary || (!stream.isForTheFilters && state === "Disconnected");
  const main = document.querySelector("main");
  [main.hidden, main.ariaBusy, byId("absent").hidden] = [absent, !stream.isForTheFilters, !absent];
  show(byId("absent"), wrong ? "There is no data for this filter until muster ui answers." : "Reading the cluster…");
  if (stream.version) followWhy(stream.version, draw);
}

function draw() {
  drawLink();
  const { summary } = stream;
  if (!summary) return;
  offer("namespace", ["", ...summary.namespaces], chosen("namespace"), (name) => name || "All");
  offer("queue", ["", ...summary.queueNames], chosen("queue"), (name) => name || "All");
  offer("resource", summary.resources, stream.isForTheFilters ? summary.resource : chosen("resource") || summary.resource, resourceName);
  byId("node-controls").hidden = !summary.nodes;
  if (summary.nodes) offer("rack", summary.nodes.labels, summary.nodes.label, (name) => name || "Flavor only");
  for (const id of SEARCHES) if (byId(id).value !== chosen(id)) byId(id).value = chosen(id);
  show(byId("notes"), summary.notes.map((note) => h("p", null, note)));
  show(byId("totals"), totals(summary).map(([label, value]) => h("div", null, h("dt", null, label), h("dd", null, value))));
  for (const [id, build] of Object.entries(SECTIONS)) show(byId(id), build(summary));
  focusNewRows();
}

function totals({ totals, nodes, resource }) {
  const pods = [["Running pods", number(totals.running)], ["Waiting pods", number(totals.waiting)]];
  if (!nodes || chosen("node")) return pods;
  const sum = (part) => amount(resource, nodes.flavors.reduce((total, flavor) => total + flavor[part], 0));
  return [...pods,
    [`${resourceName(resource)} free`, [sum("free"), h("span.muted", null, ` of ${sum("size")}`)]],
    ["Free but unusable", nodes.judged ? sum("unusable") : "unknown"]];
}

function offer(id, names, value, label) {
  show(byId(id), [...new Set([...names, value])].map((name) => h("option", { value: name, "data-key": name }, label(name))));
  if (byId(id).value !== value) byId(id).value = value;
}

const rowsOf = (list) => [...document.querySelectorAll(`[data-list=${list}] [data-row]`)];

// The last "Show more" goes away with the focus, which belongs on what it has shown.
function focusNewRows() {
  const first = expanding && rowsOf(expanding.list).find((row) => !expanding.before.has(row));
  if (!first) return;
  if (document.activeElement === document.body) first.focus();
  expanding = null;
}

document.addEventListener("click", (event) => {
  const { queue, more, count, why, find, zoom } = event.target.closest("button")?.dataset ?? {};
  if (queue) choose({ queue: queue === chosen("queue") ? "" : queue }, true);
  if (find) choose({ node: find }, true);
  if (why) choose({ why: why === chosen("why") ? "" : why });
  if (zoom) choose(JSON.parse(zoom));
  if (more) {
    expanding = { list: more, before: new Set(rowsOf(more)) };
    choose({ [more]: count });
  }
});

for (const id of ["namespace", "queue", "resource", "rack"]) byId(id).addEventListener("change", () => choose({ [id]: byId(id).value }, true));
for (const id of SEARCHES) byId(id).addEventListener("input", () => choose({ [id]: byId(id).value }));
byId("theme").addEventListener("click", switchTheme);
document.addEventListener("keydown", onKey);
onChoice(() => {
  stream.follow();
  draw();
});
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
setInterval(drawLink, 1000);
setInterval(draw, 5000); // ages and countdowns move while the cluster does not
