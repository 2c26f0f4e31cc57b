// Reservations on one time axis.

import { h } from "./dom.js";
import { badge, clock, empty, legend, more, now, number, percent } from "./parts.js";

export function reservations(data) {
  if (!data.rows.length) return empty("No Reservations to show.");
  const present = now();
  const last = Math.max(present + 600, ...data.rows.map((row) => row.end ?? present + row.ttl));
  // One old Reservation must not squeeze the future into a corner.
  const first = Math.min(present, Math.max(2 * present - last, Math.min(...data.rows.map((row) => row.created))));
  const at = (moment) => percent(Math.max(0, moment - first), last - first);
  const stretch = (kind, from, to) => to > from && h(`i.${kind}`, { style: `left: ${at(from)}; right: calc(100% - ${at(to)})` });
  const entry = (row) =>
    h("div.entry", { "data-key": row.key },
      h("div.title", null,
        h("b", null, h("span.muted", null, `${row.namespace}/`), row.name), badge(row.phase),
        h("span.aside", null, `${number(row.reserved)} of ${number(row.replicas)} held, ${number(row.claimed)} claimed`)),
      h("div.track", { title: row.message },
        stretch("gated", row.created, row.start ?? present),
        row.start && stretch(row.granted ? "held" : "missing", row.start, row.end),
        h("i.guarantee", { style: `left: ${at(present)}` })),
      h("small", null, row.start ? `${row.granted ? "" : "Planned: "}${clock(row.start)} to ${clock(row.end)}` : row.message));
  return [
    legend({ gated: "Before start", held: "Held", missing: "Planned", guarantee: "Now" }),
    h("div", null, data.rows.map(entry)),
    h("div.axis", null, [first, (first + last) / 2, last].map((moment) => h("span", null, clock(moment)))),
    more("reservations", data),
  ];
}
