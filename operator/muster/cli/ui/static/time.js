// Bookings, estimated starts and running work on one time axis.

import { chosen } from "./address.js";
import { h } from "./dom.js";
import { badge, clock, counted, empty, keyOf, legend, more, named, now, number, percent, rowOf, size, span } from "./parts.js";

const [HOUR, DAY] = [3600, 86400];
const SPANS = { Hour: HOUR, Day: DAY, Week: 7 * DAY, Month: 42 * DAY, Year: 480 * DAY };
const STEPS = [60, 300, 900, HOUR, 3 * HOUR, 6 * HOUR, DAY, 2 * DAY, 7 * DAY, 14 * DAY];
const PAST = 0.2; // of the axis, unless it has been moved
const [SHORTEST, LONGEST, LATEST] = [300, 36500 * DAY, 2 ** 38]; // a booking can be for the year 9999
const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

export function time({ reservations, starts, running }) {
  const rows = [...reservations.rows, ...starts.rows, ...running.rows];
  if (!rows.length) return empty("Nothing runs, is booked or has an estimated start.");
  const axis = chosenAxis(rows);
  const list = (name, title, data, entry) =>
    data.rows.length && h("div", { "data-key": name, "data-list": name }, h("h3", null, title), data.rows.map((row) => entry(row, axis)), more(name, data));
  return [
    controls(axis),
    legend({ held: "Booked or held", refused: "Cannot be honoured", estimate: "Estimated", used: "Running", guarantee: "Now" }),
    h("div.timed.axis", null, h("span"), h("div.ticks", null, ticks(axis).map(([moment, text]) => h("span", { style: `left: ${axis.at(moment)}` }, text)))),
    list("reservations", "Reservations", reservations, booking),
    list("starts", "Estimated starts", starts, estimate),
    list("running", "Running", running, run),
  ];
}

// Unless one is chosen, it covers what happens within a day; the rest is marked at the edge.
function chosenAxis(rows) {
  const within = (name, least, most) => (Number(chosen(name)) > 0 ? clamp(Number(chosen(name)), least, most) : 0);
  const ahead = rows.flatMap((row) => [row.start, row.end]).map((moment) => moment - now()).filter((left) => left < DAY);
  const length = within("span", SHORTEST, LONGEST) || (1.05 * Math.max(HOUR / 2, ...ahead)) / (1 - PAST);
  const from = within("from", 1, LATEST) || now() - PAST * length;
  return { from, length, to: from + length, at: (moment) => percent(Math.max(0, moment - from), length) };
}

// Without `from`, the axis follows the clock.
const zoom = (length, from = null) => JSON.stringify({ span: Math.round(length), from: from === null ? 0 : Math.round(clamp(from, 1, LATEST)) });

function controls({ from, length }) {
  const button = (text, choice, more) => h("button", { type: "button", "data-zoom": choice, ...more }, text);
  const scaled = (by) => {
    const next = clamp(length * by, SHORTEST, LONGEST);
    return zoom(next, chosen("from") ? from + (length - next) / 2 : null);
  };
  return h("div.controls", null,
    h("span.joined", null,
      button("Auto", zoom(0), { "aria-pressed": !chosen("span") }),
      Object.entries(SPANS).map(([text, one]) => button(text, zoom(one), { "aria-pressed": one === length }))),
    h("span.joined", null,
      button("←", zoom(length, from - length / 2), { "aria-label": "Earlier" }), button("−", scaled(2), { "aria-label": "Zoom out" }),
      button("+", scaled(0.5), { "aria-label": "Zoom in" }), button("→", zoom(length, from + length / 2), { "aria-label": "Later" })));
}

// At round moments of the reader's own time zone.
function ticks({ from, to, length }) {
  const most = innerWidth < 700 ? 4 : 8;
  const step = STEPS.find((one) => length / one <= most);
  const months = step ? 0 : [1, 2, 3, 6, 12, 24, 60, 120, 360].find((count) => length / (30.5 * DAY * count) <= most);
  const date = new Date(from * 1000), found = [];
  date.setHours(0, 0, 0, 0);
  if (months) date.setMonth(0, 1);
  while (date / 1000 < to - length / 20) {
    const midnight = !date.getHours() && !date.getMinutes();
    const format = months ? { month: "short", year: "numeric" } : midnight ? { month: "short", day: "numeric" } : { timeStyle: "short", hourCycle: "h23" };
    if (date / 1000 > from + length / 20) found.push([date / 1000, date.toLocaleString("en", format)]);
    if (months) date.setMonth(date.getMonth() + months);
    else if (step >= DAY) date.setDate(date.getDate() + step / DAY);
    else date.setTime(date.getTime() + step * 1000);
  }
  return found;
}

function booking(row, axis) {
  const refused = row.phase === "Infeasible", ahead = row.start > now();
  const kind = refused ? "refused" : row.phase === "Expired" ? "other" : ahead || row.reserved ? "held" : "estimate";
  const places = ahead ? counted(row.replicas, "place") : `${number(row.reserved)} of ${number(row.replicas)} held, ${number(row.claimed)} claimed`;
  const when = row.start && `${clock(row.start)} to ${clock(row.end)}`;
  const phase = ahead && row.phase === "Pending" && row.booked ? "Booked" : row.phase;
  const message = phase !== "Booked" && phase !== "Available" && row.message;
  return entry(row, axis, kind, badge(phase), [when, places], message);
}

const estimate = (row, axis) => entry(row, axis, "estimate", null, [`from about ${clock(row.start)}`, size(row.amounts)]);

function run(row, axis) {
  const end = !row.end ? "no declared end" : row.end < now() ? `${span(now() - row.end)} over its duration` : `until ${clock(row.end)}`;
  return entry({ ...row, end: row.end > now() ? row.end : null }, axis, "used", null, [end, size(row.amounts)]);
}

const entry = (row, axis, kind, mark, facts, message) =>
  h("div.entry.timed", rowOf(keyOf(row)),
    h("div", null, named(row), " ", mark, h("small", null, facts.filter(Boolean).join(" · ")), message && h("small", null, message)),
    h("div.track", null, row.start && stretch(row, axis, kind), now() > axis.from && now() < axis.to && h("i.guarantee", { style: `left: ${axis.at(now())}` })));

function stretch({ start, end }, axis, kind) {
  const last = end ?? Math.max(start, now()) + axis.length / 10;
  if (start < axis.to && last > axis.from) {
    return h(`i.stretch.${kind}${end ? "" : ".open"}`, { style: `left: min(${axis.at(start)}, 100% - 10px); width: calc(${axis.at(last)} - ${axis.at(start)})` });
  }
  const length = 3 * Math.max((end ?? start) - start, HOUR);
  const text = start > now() ? `in ${span(start - now())}` : `${span(now() - start)} ago`;
  const attributes = { type: "button", "data-zoom": zoom(length, start - length / 3), title: "Move the axis there" };
  return start >= axis.to ? h("button.later", attributes, `${text} →`) : h("button.earlier", attributes, `← ${text}`);
}
