// Named nodes by flavor and rack, with the free room that no waiting pod can use.

import { chosen } from "./address.js";
import { h } from "./dom.js";
import { amount, counted, empty, legend, more, percent, resourceName, rowOf } from "./parts.js";

const MOST_SLOTS = 16;

export function nodes({ nodes: data, resource }) {
  if (!data) return empty("The map needs the right to read the whole cluster, its nodes and all pods.");
  if (!data.total) return empty(chosen("node") ? "No node or rack has that name." : "No nodes to show.");
  const say = (value) => `${amount(resource, value)} ${resourceName(resource)}`;
  const state = ({ size, free, unusable }) => `${amount(resource, free)} of ${say(size)} free${unusable ? `, ${amount(resource, unusable)} unusable` : ""}`;
  const rackName = (name) => name || `No ${data.label}`;
  const overview = (rack) =>
    h("button", {
      type: "button", "data-find": rack.name, title: `${rackName(rack.name)}: ${state(rack)}`, "aria-label": `${rackName(rack.name)}: ${state(rack)}`,
      style: `--a: ${percent(rack.size - rack.free, rack.size)}; --b: ${percent(rack.size - rack.free + rack.unusable, rack.size)}`,
    });
  const flavor = (one) =>
    h("div", { "data-key": one.name, "data-flavor": one.name },
      h("h3", null, one.name ? `Flavor ${one.name}` : "No flavor", h("span.muted", null, ` ${counted(one.count, "node")}, ${state(one)}`)),
      one.overview.length && [h("small", null, "Every rack; choose one to see its nodes."), h("div.overview", null, one.overview.map(overview))],
      h("div.racks", null, one.racks.map((rack) =>
        h("div.rack", { "data-key": rack.name, "data-rack": rack.name },
          data.label && h("h4", null, rackName(rack.name), h("span.muted", null, ` ${state(rack)}`)),
          h("div.tiles", null, rack.nodes.map((node) => tile(node, resource)))))));
  return [
    legend({ used: "Used", held: "Held", other: "Unmanaged or filtered out", free: "Free", unusable: "Free, but no waiting pod can use it" }),
    !data.judged && h("p.caution", null, "Too many unlike pods wait to work out what they cannot use."),
    data.causes.length && h("ul.causes", null, data.causes.slice(0, 6).map(([cause, free]) => h("li", null, h("b.bad", null, `${say(free)} unusable`), ` · ${words(cause)}`))),
    h("div", { "data-list": "nodes" }, data.flavors.map(flavor)),
    more("nodes", data),
  ];
}

const words = (cause) => cause.replace("too little cpu", "too little CPU");

function tile(node, resource) {
  const parts = [["used", node.used], ["held", node.held], ["other", node.other], [node.cause ? "unusable" : "free", node.free]].filter(([, part]) => part);
  const slots = node.size <= MOST_SLOTS && resource !== "cpu"
    ? parts.map(([kind, part]) => Array.from({ length: Math.min(part, MOST_SLOTS) }, () => h(`i.${kind}`)))
    : parts.map(([kind, part]) => h(`i.${kind}`, { style: `flex: ${part / node.size}` }));
  const title = node.work.map(([name, part]) => `${name}: ${amount(resource, part)}`).join("\n");
  return h(node.cause ? "div.tile.wasted" : "div.tile", { ...rowOf(node.name), "data-node": node.name, title },
    h("div.figures", null, h("b", null, node.name), h("span.muted", null, `${amount(resource, node.free)} free`)),
    h("div.slots", null, slots),
    node.cause ? h("small.bad", null, words(node.cause)) : node.closed && h("small", null, "cordoned or not ready"));
}
