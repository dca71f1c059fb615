// The small parts that screens are made of.

import { h } from "./dom.js";
import { number } from "./format.js";
import { current, go, here } from "./location.js";

/** Each tone has a sign too, so that colour is never the only signal. */
const SIGNS = { good: "✓", bad: "✕", warn: "!", busy: "◔", plain: "–" };

/**
 * @param {Tone} tone
 * @param {string} [text]
 */
export const sign = (tone, text = SIGNS[tone]) => h("span", { class: `sign ${tone}`, "aria-hidden": "true" }, text);

/**
 * @param {Tone} tone
 * @param {Child} text
 */
export const badge = (tone, text) => h("span", { class: "badge" }, sign(tone), text);

/** @param {Child} text */
export const muted = (text) => h("span", { class: "muted" }, text);

/** @param {Record<string, string | number> | undefined} pairs */
export function chips(pairs) {
  const chip = (/** @type {[string, string | number]} */ [key, value]) =>
    h("span", { class: "chip" }, muted(`${key}=`), typeof value === "number" ? number(value) : value);
  return h("span", { class: "chips" }, Object.entries(pairs ?? {}).map(chip));
}

/**
 * @param {string} name
 * @param {Child} [subtitle]
 * @param {Child} [tools]
 */
export function heading(name, subtitle, tools) {
  document.title = `${name} · Moorline`;
  const text = h("div", {}, h("h1", { tabindex: -1 }, name), subtitle && h("p", { class: "muted" }, subtitle));
  return h("div", { class: "heading" }, text, tools);
}

/**
 * @param {string} name
 * @param {Child} content
 * @param {Child} [tools]
 */
export function card(name, content, tools) {
  return h("section", { class: "card" }, h("div", { class: "card-head" }, h("h2", {}, name), tools), content);
}

/**
 * What stands in place of content.
 * @param {"empty" | "forbidden" | "failed" | "disconnected"} state
 * @param {string} summary
 * @param {Child} [detail]
 */
export function placeholder(state, summary, detail) {
  const tone = state === "empty" ? "plain" : state === "forbidden" ? "warn" : "bad";
  const text = [h("strong", {}, summary), detail && h("p", { class: "muted" }, detail)];
  return h("div", { class: "placeholder", "data-state": state }, sign(tone), text);
}

/**
 * @param {Tone} tone
 * @param {Child} text
 */
export const note = (tone, text) => h("p", { class: `note ${tone}` }, sign(tone), h("span", {}, text));

/** @param {string[]} all */
export function warnings(all) {
  const more = all.length > 2 && `There are ${all.length - 2} more warnings.`;
  return all.slice(0, 2).map((text, index) => note("warn", [text, index === 1 && more && [". ", muted(more)]]));
}

/**
 * @param {string} label
 * @param {Child} content
 * @param {string} [kind]
 */
export function scrollable(label, content, kind = "") {
  return h("div", { class: `scroll ${kind}`, tabindex: 0, role: "group", "aria-label": label }, content);
}

/**
 * @param {string} label
 * @param {Child[]} headings Each is a `th`, or its content.
 * @param {Child[][]} rows
 */
export function table(label, headings, rows) {
  const head = headings.map((it) => (it instanceof HTMLTableCellElement ? it : h("th", { scope: "col" }, it)));
  const body = rows.map((cells) =>
    h(
      "tr",
      {},
      cells.map((cell) => h("td", {}, cell)),
    ),
  );
  return scrollable(label, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}

/** @param {Child} text Wraps, unlike other cells. */
export const prose = (text) => h("div", { class: "prose" }, text);

/** @param {string} [parameter] */
export const offsetOf = (parameter = "offset") =>
  Math.max(0, Number.parseInt(current().params[parameter] ?? "", 10) || 0);

/**
 * @param {string} what
 * @param {{size: number, shown: number, total?: number, hasMore?: boolean, parameter?: string}} page
 */
export function pager(what, { size, shown, total, hasMore, parameter = "offset" }) {
  const offset = offsetOf(parameter);
  const hasNext = hasMore ?? offset + shown < (total ?? 0);
  if (offset === 0 && !hasNext) return null;
  if (shown === 0)
    return h(
      "nav",
      { class: "pager", "aria-label": `Pages of ${what.toLowerCase()}` },
      h("a", { class: "button", href: here({ [parameter]: "" }) }, "First page"),
    );
  const step = (/** @type {string} */ text, /** @type {number | false} */ to) =>
    to === false
      ? h("button", { type: "button", disabled: true }, text)
      : h("a", { class: "button", id: `${parameter}-${text}`, href: here({ [parameter]: to || "" }) }, text);
  const range = `${what} ${number(offset + 1)}–${number(offset + shown)}`;
  return h(
    "nav",
    { class: "pager", "aria-label": `Pages of ${what.toLowerCase()}` },
    muted(total === undefined ? range : `${range} of ${number(total)}`),
    step("Previous", offset > 0 && Math.max(0, offset - size)),
    step("Next", hasNext && offset + size),
  );
}

/**
 * In place of a list's rows. A shared link can name a page that the list no longer reaches.
 * @param {string} title
 * @param {Child} [detail]
 */
export function emptyList(title, detail) {
  return offsetOf() > 0 ? placeholder("empty", "The list ends before this page") : placeholder("empty", title, detail);
}

/**
 * Links that set one parameter. The first is the default.
 * @param {string} label
 * @param {string} parameter
 * @param {[value: string, text: string][]} choices
 * @param {"tabs" | "switch"} [look]
 */
export function choice(label, parameter, choices, look = "switch") {
  const chosen = current().params[parameter] ?? "";
  const link = (/** @type {[string, string]} */ [value, text]) => {
    const href = here({ [parameter]: value, offset: "", memberOffset: "", continue: "" });
    return h("a", { id: `${parameter}-${value}`, href, "aria-current": value === chosen && "true" }, text);
  };
  return h("nav", { class: look, "aria-label": label }, choices.map(link));
}

/**
 * A box that sets one parameter when Enter is pressed.
 * @param {string} label
 * @param {string} parameter
 * @param {string[]} [suggestions]
 */
export function filterBox(label, parameter, suggestions = []) {
  const id = `filter-${parameter}`;
  const list = suggestions.length > 0 && `${id}-list`;
  const value = current().params[parameter];
  const input = h("input", { id, type: "search", placeholder: label, "aria-label": label, value, list });
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    go(here({ [parameter]: input.value.trim(), offset: "", memberOffset: "" }));
  };
  const options =
    list &&
    h(
      "datalist",
      { id: list },
      suggestions.map((value) => h("option", { value })),
    );
  return h("form", { onsubmit: submit }, input, options);
}

/** @param {...Child} tools */
export const toolbar = (...tools) => h("div", { class: "toolbar" }, tools);

/** @param {[Child, Child][]} pairs */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value != null && value !== false && value !== "");
  return h(
    "dl",
    { class: "facts" },
    given.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}
