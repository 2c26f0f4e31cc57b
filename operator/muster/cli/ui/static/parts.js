// Words, numbers and small elements that several sections share.

import { chosen } from "./address.js";
import { h } from "./dom.js";

const UNITS = [["d", 86400], ["h", 3600], ["m", 60]];
const BYTES = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const TONES = {
  good: ["Running", "Available"],
  busy: ["Admitted", "Reserving", "Admissible", "Booked"],
  quiet: ["Finished", "Expired", "WaitingForTurn", "NotReported", "Held", "Drained", "implicit"],
  bad: ["Failed", "Infeasible", "Invalid", "Missing", "ExceedsQuota", "ExceedsCluster", "QueueNotFound", "QueueNotAllowed"],
};

export const now = () => Date.now() / 1000;
export const number = new Intl.NumberFormat("en", { maximumFractionDigits: 3 }).format;
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (part, whole) => `${whole > 0 ? Math.min(100, (100 * part) / whole) : 0}%`;
export const resourceName = (name) => ({ cpu: "CPU", "nvidia.com/gpu": "GPU" })[name] ?? name;
export const empty = (text) => h("p.empty", null, text);

export function amount(resource, value) {
  if (resource === "cpu") return number(value / 1000);
  if (!value || !/(memory|storage)$|^hugepages-/.test(resource)) return number(value);
  const power = Math.min(Math.floor(Math.log2(value) / 10), BYTES.length - 1);
  return number(Math.round((10 * value) / 1024 ** power) / 10) + BYTES[power];
}

export function span(seconds) {
  const index = UNITS.findIndex(([, size]) => seconds >= size);
  if (index < 0) return `${Math.max(0, Math.floor(seconds))}s`;
  const [[unit, size], [smallUnit, smallSize] = ["", Infinity]] = UNITS.slice(index);
  const rest = Math.floor((seconds % size) / smallSize);
  return `${Math.floor(seconds / size)}${unit}${rest ? ` ${rest}${smallUnit}` : ""}`;
}

export function clock(moment) {
  const date = new Date(moment * 1000);
  const today = new Date();
  const day = date.toDateString() === today.toDateString() ? {} : { month: "short", day: "numeric" };
  const year = date.getFullYear() === today.getFullYear() ? {} : { year: "numeric" };
  return date.toLocaleString("en", { ...year, ...day, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
}

export function badge(word, text = word) {
  const tone = Object.keys(TONES).find((key) => TONES[key].includes(word)) ?? "warn";
  return h(`span.badge.${tone}`, null, text);
}

export const legend = (entries) =>
  h("ul.legend", null, Object.entries(entries).map(([kind, text]) => h("li", null, h(`i.swatch.${kind}`), text)));

export const named = ({ namespace, name }) => h("b.name", null, h("span.muted", null, `${namespace}/`), name);

export const size = (amounts) =>
  Object.entries(amounts).map(([name, value]) => `${amount(name, value)} ${resourceName(name)}`).join(", ");

export const rowOf = (key) => ({ "data-key": key, "data-row": "", tabindex: -1 });
export const keyOf = ({ kind, namespace, name, queue }) => [kind, namespace, name, queue].join("/");

export function more(list, { rows, shown = rows.length, total, most }) {
  if (shown >= total) return null;
  return h("p.more", { "data-key": `more ${list}` },
    `${number(shown)} of ${number(total)} shown. `,
    Math.max(shown, Number(chosen(list)) || 0) < most ? h("button", { type: "button", "data-more": list, "data-count": 4 * shown }, "Show more") : "Filter to see others.");
}
