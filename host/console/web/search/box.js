// The search box, with its completions.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { kinds } from "../lib/kinds.js";
import { go, here } from "../lib/location.js";
import { sleep } from "../lib/panel.js";
import { muted } from "../lib/widgets.js";
import { PREFIXES, parse, wordsOf } from "./query.js";
import { loadPage } from "./results.js";

const MOST = 10;
const TYPING_MS = 80;
/** Of the values of a field, only the commonest are offered. */
const MOST_VALUES = 500;

/** @typedef {[text: string, hint: string]} Completion */

/**
 * @param {string} word
 * @param {string} rest The other words, which narrow what is offered.
 * @param {View["params"]} params
 * @param {AbortSignal} signal
 * @returns {Promise<Completion[]>}
 */
async function complete(word, rest, { at }, signal) {
  const all = await kinds();
  const search = parse(rest, all);
  const [, prefix = "", typed = ""] = word.match(/^(member:|ns:|label:(?:[^=]+=)?)?(.*)$/) ?? [];
  /** @type {(values: string[], hint: string) => Completion[]} */
  const offer = (values, hint) => values.filter((it) => it.includes(typed)).map((it) => [prefix + it, hint]);
  const valuesOf = async (/** @type {string} */ by) => {
    const { clusters, resources } = search.withTypes;
    /** @type {Counts} */
    const counts = await get("/counts", { by, clusters, resources, limit: MOST_VALUES }, { signal });
    return counts.items.flatMap(({ values: [value] }) => value || []);
  };
  if (prefix === "member:") {
    /** @type {Members} */
    const members = await get("/members", { contains: typed, limit: MOST }, { signal });
    return members.items.map(({ name }) => [prefix + name, "member"]);
  }
  if (prefix === "ns:") return offer(await valuesOf("namespace"), "namespace");
  if (prefix.endsWith("=")) return offer(await valuesOf(prefix.slice(0, -1)), "label");
  if (prefix) {
    const { rows } = await loadPage(search, { at, limit: 100 }, signal);
    const keys = new Set(rows.flatMap((row) => Object.keys(row.object.metadata.labels ?? {})));
    return offer(
      [...keys].sort().map((key) => `${key}=`),
      "label",
    );
  }
  const fitting = search.kind ? [] : all.filter((it) => it.names.some((name) => name.startsWith(word.toLowerCase())));
  const nameOf = (/** @type {Kind} */ it) =>
    all.find((first) => first.plural === it.plural)?.group === it.group ? it.plural : `${it.plural}.${it.group}`;
  const named = new Map(fitting.map((it) => [nameOf(it), it.group || "kind"]));
  return [...named, ...Object.entries(PREFIXES).filter(([it]) => it.startsWith(word))];
}

/**
 * @param {View} view
 * @param {{hint: string, takesFocus?: boolean}} options
 */
export function searchBox({ params, signal }, { hint, takesFocus = false }) {
  const list = h("ul", { id: "completions", role: "listbox", "aria-label": "Completions", hidden: true });
  const input = h("input", {
    id: "query",
    role: "combobox",
    value: params.q,
    placeholder: hint,
    autofocus: takesFocus,
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    "aria-label": "Search",
    "aria-autocomplete": "list",
    "aria-controls": list.id,
    "aria-expanded": "false",
  });
  /** @type {Completion[]} */
  let offered = [];
  let active = -1;
  let asking = new AbortController();

  /** The word at the cursor, and what stands before and after it. */
  const split = () => {
    const cursor = input.selectionStart ?? input.value.length;
    const own = wordsOf(input.value).find((it) => it.start <= cursor && cursor <= it.start + it.text.length);
    const { text, start } = own ?? { text: "", start: cursor };
    return { before: input.value.slice(0, start), word: text, after: input.value.slice(start + text.length) };
  };

  const show = (/** @type {Completion[]} */ completions, index = -1) => {
    [offered, active] = [completions, index];
    const option = (/** @type {Completion} */ [text, hint], /** @type {number} */ place) =>
      h(
        "li",
        {
          id: `completion-${place}`,
          role: "option",
          "aria-selected": String(place === active),
          onclick: () => accept(text),
        },
        text,
        muted(hint),
      );
    fill(list, offered.map(option));
    list.hidden = offered.length === 0;
    input.setAttribute("aria-expanded", String(!list.hidden));
    input.setAttribute("aria-activedescendant", active < 0 ? "" : `completion-${active}`);
  };

  const close = () => {
    asking.abort();
    show([]);
  };

  const suggest = async () => {
    asking.abort();
    asking = new AbortController();
    const own = AbortSignal.any([asking.signal, signal]);
    await sleep(TYPING_MS);
    const { before, word, after } = split();
    // The search itself says what is wrong with a query.
    const completions = own.aborted ? [] : await complete(word, `${before} ${after}`, params, own).catch(() => []);
    if (!own.aborted) show(completions.slice(0, MOST));
  };

  const accept = (/** @type {string} */ text) => {
    const { before, after } = split();
    const head = before + text + (/[:=]$/.test(text) ? "" : " ");
    input.value = head + after.trimStart();
    input.setSelectionRange(head.length, head.length);
    show([]);
    suggest();
  };

  input.addEventListener("input", () => {
    show(offered);
    suggest();
  });
  input.addEventListener("blur", close);
  input.addEventListener("focus", () => input.setSelectionRange(input.value.length, input.value.length));
  list.addEventListener("mousedown", (event) => event.preventDefault());
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const chosen = offered[active];
    if (step && offered.length === 0) suggest();
    else if (step) show(offered, (Math.max(active, step < 0 ? 0 : -1) + step + offered.length) % offered.length);
    else if (chosen && (event.key === "Enter" || event.key === "Tab")) accept(chosen[0]);
    else if (event.key === "Escape") close();
    else return;
    event.preventDefault();
  });

  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    close();
    go(here({ q: input.value.trim(), offset: "", continue: "" }));
  };
  return h(
    "form",
    { class: "search-box", role: "search", onsubmit: submit },
    input,
    h("button", { class: "primary" }, "Search"),
    list,
  );
}
