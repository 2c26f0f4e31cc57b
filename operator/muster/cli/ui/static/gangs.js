// Each gang, and the state of its members.

import { h } from "./dom.js";
import { badge, empty, keyOf, legend, more, named, number, rowOf } from "./parts.js";
import { whyButton, whyPanel } from "./why.js";

const STATES = { bound: "Bound", lifted: "Lifted", gated: "Gated", held: "Room held", missing: "Missing" };
const MOST_DOTS = 64;

export function gangs({ gangs: data }) {
  if (!data.rows.length) return empty("No gangs to show.");
  return [legend(STATES), h("div", { "data-list": "gangs" }, data.rows.map(gang)), more("gangs", data)];
}

function gang(group) {
  const target = `podgroup/${group.namespace}/${group.name}`;
  return h("div.entry", rowOf(keyOf(group)),
    h("details", null,
      h("summary", null,
        h("span.title", null, named(group), badge(group.phase),
          h("span.aside", null, `${number(group.states.bound ?? 0)} bound, minimum ${number(group.minimum)}`)),
        dots(group.states)),
      h("p.message", null, group.queue && `Queue ${group.queue}: `, group.message || "no status yet", " ", whyButton(target)),
      whyPanel(target),
      h("ul.members", null, group.members.map(member)),
      group.unlisted && h("p.more", null, `And ${number(group.unlisted)} more.`)));
}

const member = ({ name, role, state, node }) =>
  h("li", { "data-key": name }, h(`i.swatch.${state}`), name,
    h("span.muted", null, [role && ` (${role})`, node ? ` on ${node}` : ` ${STATES[state].toLowerCase()}`]));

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
