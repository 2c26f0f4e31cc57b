// What `muster why` says about the one row that is open.

import { chosen } from "./address.js";
import { h } from "./dom.js";

let asked, asking, answer;

export async function followWhy(version, changed) {
  const target = chosen("why");
  if (!target || asking || asked === `${target} ${version}`) return;
  asking = true;
  try {
    const found = await (await fetch(`why?${new URLSearchParams({ target })}`)).json();
    [asked, answer] = [`${target} ${version}`, { target, ...found }];
  } catch {
    [asked, answer] = [`${target} ${version}`, { target, sections: [["Note", ["muster ui gave no answer."]]] }];
  }
  asking = false;
  changed();
}

export const whyButton = (target) =>
  h("button", { type: "button", "data-why": target, "aria-expanded": chosen("why") === target }, "Why?");

export function whyPanel(target) {
  if (chosen("why") !== target) return null;
  const [kind, namespace, name] = target.split("/");
  const sections = answer?.target === target && answer.sections;
  return h("div.answer", null,
    h("code", null, `muster why ${kind}/${name} -n ${namespace}`),
    sections
      ? h("dl", null, sections.map(([label, lines]) => [h("dt", null, label), h("dd", null, lines.map((line) => h("p", null, line)))]))
      : h("p.muted", null, "Working it out…"));
}
