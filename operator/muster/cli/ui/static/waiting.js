// Waiting work in order, with reasons and estimates.

import { h } from "./dom.js";
import { amount, badge, clock, counted, empty, more, now, number, resourceName, span, table } from "./parts.js";

const HEADINGS = [["Queue"], ["No.", "count"], ["Work"], ["Why it waits"], ["Age", "count"], ["Starts", "count"]];

export function waiting(data) {
  if (!data.rows.length) return empty("Nothing is waiting.");
  return [
    h("p.reasons", null, data.reasons.map(([reason, pods]) => badge(reason, `${reason} · ${counted(pods, "pod")}`))),
    table(HEADINGS, data.rows.map(row)),
    more("waiting", data),
  ];
}

function row(work) {
  const size = Object.entries(work.requests).map(([name, value]) => `${amount(name, value)} ${resourceName(name)}`);
  const kind = work.kind === "Pod" && work.count === 1 ? "Pod" : `${work.kind}, ${counted(work.count, work.kind === "Reservation" ? "place" : "pod")}`;
  return h("tr", { "data-key": work.key },
    h("td.nowrap", null, work.queue),
    h("td.count", null, work.position ? number(work.position) : h("span.muted", null, "–")),
    h("th.work", { scope: "row" },
      h("span.muted", null, `${work.namespace}/`), work.name,
      h("small", null, [kind, size.join(", ") + (size.length && work.count > 1 ? " each" : "")].filter(Boolean).join(" · "))),
    h("td.why", null, badge(work.reason), h("span.message", null, work.message)),
    h("td.count", null, span(now() - work.created)),
    h("td.count", null, start(work.start)));
}

function start(moment) {
  if (!moment) return h("span.muted", null, "unknown");
  return [moment > now() ? `in ${span(moment - now())}` : "due", h("small", null, clock(moment))];
}
