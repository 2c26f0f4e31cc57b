// The queue tree: use against guarantee and max, by flavor and by user, budgets, and past use.

import { h } from "./dom.js";
import { amount, badge, clock, empty, legend, more, number, percent, resourceName, rowOf } from "./parts.js";

const USERS_IN_VIEW = 3;
const MOST_INDENTS = 6;

export function queues({ queues: data }) {
  if (!data.rows.length) return empty("No queues to show.");
  const overcommitted = new Set(data.rows.map((queue) => queue.overcommitted).filter(Boolean));
  return [
    legend({ used: "Within guarantee", borrowed: "Borrowed", guarantee: "Guarantee" }),
    [...overcommitted].map((text) => h("p.caution", null, `Overcommitted: ${text}.`)),
    h("div", { "data-list": "queues" }, data.rows.map((queue) => row(queue, data.today))),
    more("queues", data),
    !data.today && h("p.more", null, "Past use needs the Role muster-usage-reader."),
  ];
}

const row = (queue, today) =>
  h("div.entry.queue", rowOf(queue.name),
    h("div.about", { style: `--depth: ${Math.min(queue.depth, MOST_INDENTS)}` },
      h(queue.depth ? "div.branch" : "div", null,
        h("button.plain", { type: "button", "data-queue": queue.name, title: "Show only this queue" }, queue.name),
        queue.marks.map((mark) => [" ", badge(mark)])),
      queue.depth > MOST_INDENTS && h("small", null, `below ${queue.parent}`),
      h("small.pods", null, `${number(queue.running)} running, `, h(queue.waiting ? "b.warn" : "span", null, `${number(queue.waiting)} waiting`)),
      queue.problem && h("small", null, queue.problem)),
    h("div.meters", null, queue.meters.map((one) => meter(one, queue.known)), queue.budget && budget(queue.budget)),
    users(queue),
    past(queue, today));

function meter({ resource, flavor, used, borrowed, guaranteed, max }, known) {
  const say = (value) => amount(resource, value);
  const scale = Math.max(used, guaranteed, max ?? 0);
  const limited = guaranteed || max !== null;
  // A flavor without limits borrows nothing of its own, and its figure would seem to count twice.
  const notes = known && (limited || !flavor) ? [guaranteed && `${say(guaranteed)} guaranteed`, borrowed && `${say(borrowed)} borrowed`] : [];
  return h(flavor ? "div.meter.flavor" : "div.meter", { "data-meter": flavor ? `${resource} in ${flavor}` : resource },
    figures([h("span.muted", null, flavor || resourceName(resource)), " ", h("b", null, say(used)), max !== null && ` of ${say(max)}`], notes.filter(Boolean).join(", ")),
    // Without a limit a bar has no scale, and would always be full.
    limited && h("div.bar", null,
      h("i.used", { style: `width: ${percent(used - borrowed, scale)}` }),
      h("i.borrowed", { style: `width: ${percent(borrowed, scale)}` }),
      guaranteed && h("i.guarantee", { style: `left: ${percent(guaranteed, scale)}` })));
}

const budget = ({ period, hours, spentPercent, renewsAt }) =>
  Object.entries(hours).map(([name, whole]) => {
    const spent = spentPercent[name];
    return h("div.meter.budget", null,
      figures([h("span.muted", null, "Budget "), h("b", null, spent === undefined ? "?" : `${spent}%`), ` of ${Number(whole) ? number(whole) : whole} ${resourceName(name)} hours a ${period.toLowerCase()}`],
        renewsAt && `renews ${clock(Date.parse(renewsAt) / 1000)}`),
      h("div.bar", null, h(spent >= 100 ? "i.unusable" : "i.held", { style: `width: ${percent(spent ?? 0, 100)}` })));
  });

const figures = (main, note) => h("div.figures", null, h("span", null, main), h("span.muted", null, note));

function users({ users, userCount, resource }) {
  const line = ([name, used]) => h("div.user", null, h("span", null, name || "(no user)"), h("b", null, amount(resource, used)));
  return h("div.users", null,
    users.length && h("small", null, `${resourceName(resource)} by user`),
    users.slice(0, USERS_IN_VIEW).map(line),
    users.length > USERS_IN_VIEW && h("details", null,
      h("summary.muted", null, `and ${number(userCount - USERS_IN_VIEW)} more`), users.slice(USERS_IN_VIEW).map(line),
      userCount > users.length && h("small", null, `and ${number(userCount - users.length)} who use less`)));
}

function past({ hours, resource, unit }, today) {
  const most = Math.max(...hours);
  if (!(most > 0)) return h("div.past");
  const say = (value) => `${number(value < 10 ? value : Math.round(value))} ${unit === "GiB" ? "GiB" : resourceName(resource)} hours`;
  const day = (index) => new Date(Date.parse(today) - (hours.length - 1 - index) * 86400e3).toISOString().slice(0, 10);
  const caption = `${say(hours.reduce((sum, one) => sum + one))} in ${hours.length} days`;
  return h("div.past", null,
    h("small", null, caption),
    h("div.days", { role: "img", "aria-label": caption },
      hours.map((one, index) => h("i", { title: `${day(index)}: ${say(one)}`, style: `--part: ${percent(one, most)}` }))));
}
