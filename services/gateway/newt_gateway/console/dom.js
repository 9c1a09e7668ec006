// These helpers make elements. A string always becomes a text node, and never markup.

/**
 * Makes an element from "tag.class.class". Attributes named "on…" are listeners; false and null are skipped.
 */
export function h(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, ...children);
}

/** Replaces the children, leaving out the falsy ones. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const badge = (tone, words) => h(`span.badge.${tone}`, null, words);

export const note = (...words) => h("p.note", null, words);

export const field = (label, control, hint) =>
  h("label.field", null, h("span", null, label), control, hint && h("small", null, hint));

export const select = (options, attributes) =>
  h(
    "select",
    attributes,
    Object.entries(options).map(([value, label]) => h("option", { value }, label)),
  );

export const logo = () => h("img.logo", { src: new URL("icon.svg", import.meta.url), alt: "" });

const drawn = new WeakMap();

/** Makes `parent` show `items`. An unchanged item keeps its element, with its focus and what was typed in it. */
export function sync(parent, items, keyOf, draw) {
  const before = drawn.get(parent) ?? new Map();
  const focused = [...before].find(([, row]) => row.element.contains(document.activeElement))?.[0];
  const after = new Map();
  for (const item of items) {
    const [key, signature] = [keyOf(item), JSON.stringify(item)];
    const row = before.get(key);
    after.set(key, row?.signature === signature ? row : { signature, element: draw(item) });
  }
  for (const [key, row] of before) if (after.get(key) !== row) row.element.remove();
  let next = parent.firstChild;
  for (const { element } of after.values()) {
    if (element === next) next = next.nextSibling;
    else parent.insertBefore(element, next);
  }
  drawn.set(parent, after);
  if (focused !== undefined && !parent.contains(document.activeElement)) {
    // The focus must not go to a button, or a second Enter would act on something that nobody chose.
    const place = after.get(focused)?.element ?? parent;
    const target = (place !== parent && place.querySelector("a, summary")) || place;
    if (target === place) place.tabIndex = -1;
    target.focus({ preventScroll: true });
  }
}
