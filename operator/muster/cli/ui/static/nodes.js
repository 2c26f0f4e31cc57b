// One cell for each node, and how much of the free room pods of each size can use.

import { h } from "./dom.js";
import { amount, counted, empty, legend, number, percent, resourceName } from "./parts.js";

export function nodes(data, chosen) {
  if (!data) return empty("You may not list nodes and the pods on them.");
  if (!data.rows.length) return empty("No nodes to show.");
  const say = (value) => `${amount(data.resource, value)} ${resourceName(data.resource)}`;
  const describe = (node) =>
    `${node.name}: ${amount(data.resource, Math.max(0, node.size - node.used - node.held - node.other))} of ${say(node.size)} free` +
    (node.held ? `, ${say(node.held)} held by placeholders` : "") + (node.closed ? ", cordoned or not ready" : "");
  const index = Math.max(0, data.rows.findIndex((node) => node.name === chosen));
  const cell = (node, place) => {
    const [used, held, other] = [node.used, node.used + node.held, node.used + node.held + node.other].map((part) => percent(part, node.size));
    return h(node.closed ? "i.closed" : "i", {
      id: `node-${place}`, role: "option", "aria-selected": place === index, "data-node": node.name,
      title: describe(node), style: `--a: ${used}; --b: ${held}; --c: ${other}`,
    });
  };
  const density = data.rows.length > 1000 ? "tiny" : data.rows.length > 150 ? "small" : "large";
  return h("div.room", null,
    h("div", null,
      h(`div.map.${density}`, { role: "listbox", tabindex: 0, "aria-label": "Nodes, fullest first", "aria-activedescendant": `node-${index}` },
        data.rows.map(cell)),
      h("p.chosen", null, describe(data.rows[index])),
      legend({ used: "Used", held: "Held", ...(data.filtered && { other: "Outside the filter" }), free: "Free", closed: "Closed" })),
    h("div.fits", null,
      h("p", null, h("b", null, say(data.free)), ` free on ${counted(data.open, "node")}; at most `, h("b", null, say(data.largest)), " on one."),
      data.fits.map(({ size, pods, pooled }) =>
        h("div", null,
          h("div.figures", null,
            h("span", null, `Pods of ${say(size)}: `, h("b", null, `${number(pods)} fit`)),
            h("span.muted", null, pooled > pods && `${number(pooled - pods)} lost to fragmentation`)),
          h("div.bar", null,
            h("i.used", { style: `width: ${percent(pods, pooled)}` }),
            h("i.borrowed", { style: `width: ${percent(pooled - pods, pooled)}` }))))));
}
