// Search: a box, and its objects as a table or as counts.

import { FLEET, get, messageOf } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { kinds } from "../lib/kinds.js";
import { here } from "../lib/location.js";
import { panel } from "../lib/panel.js";
import { card, choice, facts, filterBox, heading, placeholder, toolbar } from "../lib/widgets.js";
import { searchBox } from "../search/box.js";
import { counts } from "../search/counts.js";
import { saveCsv } from "../search/csv.js";
import { PREFIXES, parse } from "../search/query.js";
import { results } from "../search/results.js";

const GROUPINGS = ["member", "namespace", "status.phase", "spec.nodeName", "spec.containers[].image", "label:app"];

/** @param {View} view */
export function search(view) {
  const { params, signal } = view;
  const box = searchBox(view, { hint: "pods ns:shop label:app=web", takesFocus: !params.q });
  if (!params.q) return [heading("Search"), box, start(signal)];

  const searchOf = async () => {
    const search = parse(params.q ?? "", await kinds());
    // In a filter an unknown member just matches nothing, which a person would take for an answer.
    const members = search.filter.clusters.split(",").filter(Boolean);
    await Promise.all(members.map((name) => get(`${FLEET}/clusters/${encodeURIComponent(name)}/api`, {}, { signal })));
    return search;
  };
  const status = h("span", { role: "status", class: "muted" });
  const save = async () => {
    fill(status, "Saving…");
    fill(
      status,
      await searchOf()
        .then((it) => saveCsv(it, view))
        .catch(messageOf),
    );
  };
  const tools =
    params.view === "counts"
      ? filterBox("Count by a field", "by", GROUPINGS)
      : [
          status,
          filterBox("Sort by a field", "sort", ["created_at desc", "status.phase", "spec.nodeName"]),
          choice("Columns", "wide", [
            ["", "Usual"],
            ["1", "Wide"],
          ]),
          h("button", { type: "button", onclick: save }, "Export CSV"),
        ];
  const views = choice("View", "view", [
    ["", "Objects"],
    ["counts", "Counts"],
  ]);
  const head = h("div", { class: "card-head" }, toolbar(views, total(view, searchOf)), toolbar(tools));
  const body = params.view === "counts" ? counts(view, searchOf) : results(view, searchOf, explainEmpty);
  return [heading("Search"), box, h("section", { class: "card" }, head, body)];
}

/** @param {import("../search/query.js").Search} search */
function explainEmpty({ kind, names: [name] }) {
  if (name && name !== name.toLowerCase()) return "In a name, upper and lower case differ.";
  return !kind && name && `“${name}” is no kind that you may read here, so it was taken for part of a name.`;
}

/**
 * It may take much longer than a page does, so nothing waits for it.
 * @param {View} view
 * @param {() => Promise<import("../search/query.js").Search>} searchOf
 */
function total({ params, signal }, searchOf) {
  const load = async () => {
    const { kind, withTypes } = await searchOf();
    /** @type {Counts} */
    const answer = await get("/counts", { ...withTypes, at: params.at }, { signal });
    return kind && answer.total !== 1 ? `${number(answer.total)} ${kind.plural}` : counted(answer.total, "object");
  };
  const element = panel(signal, { load: () => load().catch(() => ""), render: (text) => text });
  element.classList.add("total");
  return element;
}

/** @param {AbortSignal} signal */
function start(signal) {
  const list = panel(signal, {
    load: kinds,
    render: (all) => {
      const groups = Map.groupBy(all, (it) => it.group);
      const links = (/** @type {Kind[]} */ own) =>
        [...new Map(own.map((it) => [it.plural, it])).values()].map(({ plural, group }) => {
          const isFirst = all.find((it) => it.plural === plural)?.group === group;
          return h("a", { class: "button small", href: here({ q: isFirst ? plural : `${plural}.${group}` }) }, plural);
        });
      if (all.length === 0)
        return placeholder("empty", "There is nothing to search", "No kind is mirrored, or none is yours to read.");
      return facts([...groups].map(([group, own]) => [group || "core", toolbar(links(own))]));
    },
  });
  const help = facts([
    [h("code", {}, "pods"), "of this kind"],
    [h("code", {}, "checkout"), "with this in their name"],
    ...Object.entries(PREFIXES).map(
      ([prefix, meaning]) => /** @type {[Child, Child]} */ ([h("code", {}, prefix), meaning]),
    ),
  ]);
  return h("div", { class: "columns" }, card("Kinds", list), card("Find objects", help));
}
