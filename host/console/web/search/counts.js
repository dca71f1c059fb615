// The objects of a search, counted by any field, as a bar chart.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { here } from "../lib/location.js";
import { panel } from "../lib/panel.js";
import { muted, offsetOf, pager, placeholder, table, warnings } from "../lib/widgets.js";

const PAGE = 25;

/**
 * The word that narrows a search to one group.
 * @param {string} by
 * @param {string} value
 */
function wordFor(by, value) {
  if (by === "cluster" || by === "member") return `member:${value}`;
  if (by === "namespace") return `ns:${value}`;
  if (by.startsWith("label:")) return `${by}=${value}`;
  return `field:${by === "name" ? "metadata.name" : by}=${/^[\w./:@-]+$/.test(value) ? value : JSON.stringify(value)}`;
}

/**
 * @param {View} view
 * @param {() => Promise<import("./query.js").Search>} searchOf
 */
export function counts({ params, signal }, searchOf) {
  const by = params.by || "member";
  /** @returns {Promise<Warned<Counts & {by: string[]}>>} */
  const load = async () =>
    get("/counts", { ...(await searchOf()).withTypes, by, at: params.at, limit: PAGE, offset: offsetOf() }, { signal });
  return panel(signal, {
    load,
    render: (answer) => {
      const { items, groups, total } = answer;
      if (total === 0) return [warnings(answer.warnings), placeholder("empty", "Nothing matches")];
      const largest = Math.max(...items.map((it) => it.count));
      const rows = items.map(({ values, count }) => {
        const words = values.map((value, index) => value && wordFor(answer.by[index] ?? "", value));
        const link = words.every(Boolean) && here({ q: [params.q, ...words].join(" "), view: "", offset: "" });
        return [
          ...values.map((value) => (!value ? muted("none") : link ? h("a", { href: link }, value) : value)),
          number(count),
          h(
            "div",
            { class: "share" },
            h("div", { style: { width: `calc((100% - 4rem) * ${count / largest})` } }),
            muted(`${((count / total) * 100).toFixed(1)}%`),
          ),
        ];
      });
      return [
        warnings(answer.warnings),
        table("Counts", [...answer.by, "Count", h("th", { scope: "col", class: "wide" }, "Share")], rows),
        pager("Groups", { size: PAGE, shown: items.length, total: groups }),
      ];
    },
  });
}
