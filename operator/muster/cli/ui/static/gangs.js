// Each gang, and the state of its members.

import { h } from "./dom.js";
import { badge, empty, legend, more, number, table } from "./parts.js";

const STATES = { bound: "Bound", lifted: "Lifted", gated: "Gated", held: "Room held", missing: "Missing" };
const MOST_DOTS = 64;

export function gangs(data) {
  if (!data.rows.length) return empty("No gangs to show.");
  return [legend(STATES), h("div", null, data.rows.map(gang)), more("gangs", data)];
}

function gang(group) {
  const members = group.members.map((member) =>
    h("tr", { "data-key": member.name },
      h("td", null, member.name), h("td", null, member.role || "–"),
      h("td.nowrap", null, h(`i.swatch.${member.state}`), STATES[member.state]), h("td", null, member.node || "–")));
  return h("details.entry", { "data-key": group.key },
    h("summary", null,
      h("span.title", null,
        h("b", null, h("span.muted", null, `${group.namespace}/`), group.name), badge(group.phase),
        h("span.aside", null, `${number(group.states.bound ?? 0)} bound, minimum ${number(group.minimum)}`)),
      dots(group.states)),
    h("p.message", null, `Queue ${group.queue}: ${group.message || "no status yet"}`),
    members.length && table([["Member"], ["Role"], ["State"], ["Node"]], members),
    group.unlisted && h("p.more", null, `And ${number(group.unlisted)} more.`));
}

// A dot for each member, or in a large gang a bar of the same colours.
function dots(states) {
  const counts = Object.keys(STATES).filter((state) => states[state]).map((state) => [state, states[state]]);
  const label = counts.map(([state, count]) => `${number(count)} ${STATES[state].toLowerCase()}`).join(", ");
  const attributes = { role: "img", "aria-label": label, title: label };
  if (counts.reduce((sum, [, count]) => sum + count, 0) > MOST_DOTS) {
    return h("span.dots", attributes, counts.map(([state, count]) => h(`i.swatch.${state}`, { style: `flex: ${count}` })));
  }
  return h("span.dots", attributes, counts.map(([state, count]) => Array.from({ length: count }, () => h(`i.swatch.${state}`))));
}
