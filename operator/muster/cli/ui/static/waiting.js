// Waiting work in the order of its queue, with reasons and estimates.

import { chosen } from "./address.js";
import { h } from "./dom.js";
import { badge, clock, counted, empty, keyOf, more, named, now, number, rowOf, size, span } from "./parts.js";
import { whyButton, whyPanel } from "./why.js";

export function waiting({ waiting: data }) {
  if (!data.rows.length) return empty(chosen("work") ? "No waiting work has that name or user." : "Nothing is waiting.");
  const lines = Map.groupBy(data.rows, (work) => work.queue);
  return [
    h("p.reasons", null, data.reasons.map(([reason, pods]) => badge(reason, `${reason} · ${counted(pods, "pod")}`))),
    h("div", { "data-list": "waiting" }, [...lines].map(([queue, rows]) =>
      h("div", { "data-key": queue }, h("h3", null, queue ? `Queue ${queue}` : "In no queue yet"), rows.map(row)))),
    more("waiting", data),
  ];
}

function row(work) {
  const kind = work.kind === "Pod" && work.count === 1 ? "Pod" : `${work.kind}, ${counted(work.count, work.kind === "Reservation" ? "place" : "pod")}`;
  return h("div.entry.work", rowOf(keyOf(work)),
    h("span.position", { title: "Its number in its queue" }, work.position ? number(work.position) : "–"),
    h("div", null, named(work), h("small", null, [kind, size(work.amounts), work.user].filter(Boolean).join(" · "))),
    h("div.cause", null, badge(work.reason), " ", h("span.message", null, work.message)),
    h("div.when", null, start(work.start), h("small", null, `waited ${span(now() - work.created)}`)),
    whyButton(work.target),
    whyPanel(work.target));
}

function start(moment) {
  if (!moment) return h("span.muted", null, "start unknown");
  return h("span", { title: clock(moment) }, moment > now() ? `starts in ${span(moment - now())}` : "due to start");
}
