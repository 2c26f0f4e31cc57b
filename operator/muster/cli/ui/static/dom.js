// Builds and updates elements. Strings only ever become text nodes, never markup.

export function h(tag, attributes, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  if (classes.length) element.className = classes.join(" ");
  for (const [key, value] of Object.entries(attributes ?? {})) set(element, key, value);
  element.append(...present(children));
  return element;
}

// Changes only what differs, so that focus, selected text and open rows outlast an update.
export function show(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const existing = [...parent.childNodes];
  const keyed = new Map(existing.filter(keyOf).map((node) => [keyOf(node), node]));
  const unkeyed = existing.filter((node) => !keyOf(node)).reverse();
  const result = wanted.map((fresh) => {
    const old = keyOf(fresh) ? keyed.get(keyOf(fresh)) : unkeyed.pop();
    return old?.nodeName === fresh.nodeName ? update(old, fresh) : fresh;
  });
  const kept = new Set(result);
  for (const node of existing) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of result) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return old;
  if (old instanceof Text) {
    old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) set(old, name, value);
  show(old, [...fresh.childNodes]);
  return old;
}

function set(element, name, value) {
  // The Content-Security-Policy refuses style attributes, but not the style object.
  if (name === "style") element.style.cssText = value;
  else if (value !== null) element.setAttribute(name, value);
}

const keyOf = (node) => node.dataset?.key;
const present = (children) =>
  children.flat(Infinity).filter((child) => child).map((child) => (typeof child === "string" ? printable(child) : child));

// As the commands do: else a name could turn the text after it around, or pass for another.
const printable = (text) =>
  text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (char) => {
    const code = char.codePointAt(0), [mark, digits] = code > 0xffff ? ["U", 8] : code > 0xff ? ["u", 4] : ["x", 2];
    return { "\n": "\\n", "\r": "\\r", "\t": "\\t" }[char] ?? `\\${mark}${code.toString(16).padStart(digits, "0")}`;
  });
