// The queue tree, with usage against guarantee and max.

import { h } from "./dom.js";
import { amount, badge, empty, legend, more, number, percent, resourceName, table } from "./parts.js";

export function queues(data) {
  if (!data.rows.length) return empty("No queues to show.");
  const headings = [["Queue"], ...data.resources.map((name) => [resourceName(name), "usage"]), ["Running", "count"], ["Waiting", "count"]];
  return [
    legend({ used: "Within guarantee", borrowed: "Borrowed", guarantee: "Guarantee" }),
    table(headings, data.rows.map((queue) => row(queue, data.resources))),
    more("queues", data),
  ];
}

const row = (queue, resources) =>
  h("tr", { "data-key": queue.name },
    h("th", { scope: "row", style: `--depth: ${queue.depth}` },
      h(queue.depth ? "span.branch" : "span", null,
        h("button.plain", { type: "button", "data-queue": queue.name, title: "Show only this queue" }, queue.name),
        queue.marks.map((mark) => badge(mark))),
      queue.problem && h("small", null, queue.problem)),
    resources.map((name) => h("td.usage", null, bar(name, queue))),
    h("td.count", null, number(queue.running)),
    h(queue.waiting ? "td.count.strong" : "td.count.muted", null, number(queue.waiting)));

function bar(name, queue) {
  const [used = 0, guaranteed = 0, max] = [queue.used[name], queue.guaranteed[name], queue.max[name]];
  const limit = max === undefined ? "" : ` of ${amount(name, max)}`;
  if (!guaranteed && max === undefined) return [h("b", null, amount(name, used)), queue.known && h("span.muted", null, " no limit")];
  const scale = Math.max(used, guaranteed, max ?? 0);
  const borrowed = queue.borrowed[name] ?? 0;
  const note = borrowed ? `${amount(name, borrowed)} borrowed` : guaranteed && `${amount(name, guaranteed)} guaranteed`;
  return [
    h("div.figures", null, h("span", null, h("b", null, amount(name, used)), limit), h("span.muted", null, note)),
    h("div.bar", { title: `${amount(name, guaranteed)} guaranteed` },
      h("i.used", { style: `width: ${percent(used - borrowed, scale)}` }),
      h("i.borrowed", { style: `width: ${percent(borrowed, scale)}` }),
      guaranteed && h("i.guarantee", { style: `left: ${percent(guaranteed, scale)}` })),
  ];
}
