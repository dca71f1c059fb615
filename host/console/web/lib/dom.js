// Builds elements. Text only ever becomes a text node or an attribute's value, never markup.

/** @typedef {string | number | boolean | null | undefined} Attribute */
/** @typedef {Record<string, Attribute | ((event: never) => unknown) | Record<string, string>>} Attributes */

/**
 * A function is a listener, as in `onclick`. An object holds style properties.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    } else if (value && typeof value === "object") {
      for (const [property, text] of Object.entries(value)) element.style.setProperty(property, text);
    } else if (value !== false && value != null) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  element.append(...nodes(children));
  return element;
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === false || child == null) return [];
  return [child instanceof Node ? child : String(child)];
}

/**
 * Replaces what is in `parent`, and keeps the reader's place: the focus, and how far tables are scrolled.
 * @param {HTMLElement} parent
 * @param {Child} content
 */
export function fill(parent, content) {
  const identify = (/** @type {Element} */ it) => it.id || it.getAttribute("href") || it.getAttribute("aria-label");
  const focused = document.activeElement;
  const identity = focused && parent.contains(focused) && identify(focused);
  const scrolled = [...parent.querySelectorAll(".scroll")].map((it) => [it.scrollLeft, it.scrollTop]);
  parent.replaceChildren(...nodes(content));
  parent.querySelectorAll(".scroll").forEach((it, index) => {
    const [left, top] = scrolled[index] ?? [];
    it.scrollTo({ left, top });
  });
  const successor =
    identity && [...parent.querySelectorAll("[id], a, [tabindex]")].find((it) => identify(it) === identity);
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}
