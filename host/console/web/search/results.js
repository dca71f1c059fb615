// One page of objects, in the host's own columns, kept current.

import { ANY_KIND, get, request, TABLE } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { plain } from "../lib/format.js";
import { memberOf, pathOf } from "../lib/kinds.js";
import { here, objectHref } from "../lib/location.js";
import { panel, sleep } from "../lib/panel.js";
import { badge, emptyList, offsetOf, pager, prose, table, warnings } from "../lib/widgets.js";

/** @typedef {import("./query.js").Search} Search */

const PAGE = 50;
/** After this, the page is loaded anyway, so that its ages and warnings are current. */
const WATCH_SECONDS = 10;
const MIN_PAUSE_MS = 500;
const MAX_CELL_CHARACTERS = 60;

/** The other columns are computed, so the host cannot sort by them. */
const ORDERS = new Map(Object.entries({ Member: "cluster", Namespace: "namespace", Name: "name", Age: "created_at" }));

/** @type {[RegExp, Tone][]} */
const STATUSES = [
  [/^(Running|Ready|Active|Bound|Available|Succeeded|Completed?)$/, "good"],
  [/Err|Fail|BackOff|NotReady|Evicted|OOM|Lost/, "bad"],
  [/./, "busy"],
];

/**
 * @param {Search} search
 * @param {Query} more
 * @param {AbortSignal} signal
 * @returns {Promise<Warned<Table>>}
 */
export function loadPage({ kind, filter }, more, signal) {
  const [path, groups] = kind ? [pathOf(kind), ""] : [ANY_KIND, "*"];
  return get(path, { ...filter, groups, ...more }, { signal, accept: TABLE });
}

/**
 * The host's table, with a column for the namespace.
 * @param {Table} answer
 * @param {Kind | undefined} kind
 * @param {boolean} isWide
 */
export function tabulate({ columnDefinitions, rows }, kind, isWide) {
  const columns = columnDefinitions.map(({ name, priority }, index) => ({
    name: index ? name : "Member",
    priority,
    index,
  }));
  const cell = (/** @type {unknown[]} */ cells, /** @type {string} */ name) =>
    plain(cells[columns.findIndex((it) => it.name === name)]);
  const isDetail = (/** @type {string} */ name) => !kind && (name === "Group" || name === "Version");
  const shown = columns.filter(({ name, priority }) => isWide || !(priority || isDetail(name)));
  const withNamespace = (/** @type {string[]} */ texts, /** @type {string} */ text) =>
    kind?.isNamespaced ? texts.toSpliced(1, 0, text) : texts;
  return {
    headings: withNamespace(
      shown.map((it) => it.name),
      "Namespace",
    ),
    rows: rows.map(({ cells, object }) => ({
      texts: withNamespace(
        shown.map((it) => plain(cells[it.index])),
        object.metadata.namespace ?? "",
      ),
      /** @type {Reference} */
      object: {
        member: memberOf(object),
        apiVersion: kind?.apiVersion ?? [cell(cells, "Group"), cell(cells, "Version")].filter(Boolean).join("/"),
        kind: kind?.kind ?? cell(cells, "Kind"),
        namespace: object.metadata.namespace,
        name: object.metadata.name,
      },
    })),
  };
}

/**
 * Completes at the first change to anything that matches. The watch then ends, so a busy fleet costs no more.
 * @param {Search} search
 * @param {string | undefined} resourceVersion
 * @param {AbortSignal} signal
 */
async function nextChange({ kind, filter }, resourceVersion, signal) {
  await sleep(MIN_PAUSE_MS);
  const poll = () => sleep((WATCH_SECONDS * 1000) / 2);
  if (!kind) return poll();
  const watch = { ...filter, watch: true, onlyMetadata: true, resourceVersion, timeoutSeconds: WATCH_SECONDS };
  const first = async () => {
    const reader = (await request(pathOf(kind), watch, { signal })).body?.getReader();
    await reader?.read();
    await reader?.cancel();
  };
  await first().catch(poll);
}

/**
 * @param {View} view
 * @param {() => Promise<Search>} searchOf
 * @param {(search: Search) => Child} [explainEmpty]
 */
export function results({ params, signal }, searchOf, explainEmpty) {
  const load = async () => {
    const search = await searchOf();
    const paging = { limit: PAGE + 1, continue: offsetOf() || "", withContinue: true };
    return { search, answer: await loadPage(search, { at: params.at, orderby: params.sort, ...paging }, signal) };
  };
  return panel(signal, {
    load,
    changed: ({ search, answer }) => nextChange(search, answer.metadata.resourceVersion, signal),
    render: ({ search, answer }) => {
      const { headings, rows } = tabulate(answer, search.kind, Boolean(params.wide));
      const linked = Math.max(0, headings.indexOf("Name"));
      const cells = rows
        .slice(0, PAGE)
        .map(({ texts, object }) =>
          texts.map((text, index) =>
            index === linked ? h("a", { href: objectHref(object) }, text) : decorate(headings[index], text),
          ),
        );
      return [
        warnings(answer.warnings),
        rows.length > 0
          ? table(
              "Objects",
              headings.map((name) => sortable(name, params.sort)),
              cells,
            )
          : emptyList("Nothing matches", explainEmpty?.(search)),
        pager("Objects", { size: PAGE, shown: cells.length, hasMore: rows.length > PAGE }),
      ];
    },
  });
}

/**
 * @param {string | undefined} heading
 * @param {string} text
 */
export function decorate(heading, text) {
  const tone = heading === "Status" && STATUSES.find(([pattern]) => pattern.test(text))?.[1];
  return tone ? badge(tone, text) : text.length > MAX_CELL_CHARACTERS ? prose(text) : text;
}

/**
 * @param {string} name
 * @param {string | undefined} sort
 */
function sortable(name, sort) {
  const field = ORDERS.get(name);
  if (!field) return name;
  // The earlier an object was created, the greater its age.
  const [up, down] = name === "Age" ? [`${field} desc`, field] : [field, `${field} desc`];
  const direction = sort === up ? "ascending" : sort === down && "descending";
  const arrow = h("span", { "aria-hidden": "true" }, direction ? (direction === "ascending" ? " ↑" : " ↓") : " ↕");
  const link = h("a", { id: `sort-${field}`, href: here({ sort: sort === up ? down : up, offset: "" }) }, name, arrow);
  return h("th", { scope: "col", "aria-sort": direction }, link);
}
