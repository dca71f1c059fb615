// Changes to objects, and the fields in which two versions differ.

import { h } from "./dom.js";
import { clock, counted, moment, plain, title } from "./format.js";
import { here, objectHref } from "./location.js";
import { muted, scrollable, sign } from "./widgets.js";

/** @type {Record<Change["action"], [Tone, string]>} */
const ACTIONS = { created: ["good", "+"], changed: ["busy", "~"], deleted: ["bad", "−"] };

/** Propagation changes these with every write. */
const BOOKKEEPING = /^metadata\.annotations\['moorline\.io\/(digest|revision)'\]$/;
const HIDDEN = { redacted: "a redacted value", unknown: "a value that is redacted or filtered out" };

/**
 * @param {Fields} item
 * @param {number} [most]
 */
export function fieldDiff({ fields: all, moreFields = 0, hidden }, most = all.length) {
  const telling = all.filter(({ path }) => !BOOKKEEPING.test(path));
  const fields = telling.length > 0 ? telling : all;
  if (fields.length === 0 && !hidden) return null;
  const text = (/** @type {unknown} */ value) =>
    typeof value === "object" ? JSON.stringify(value, null, 2) : plain(value);
  const rows = fields
    .slice(0, most)
    .map(({ path, before, after }) => [
      h("div", { class: "path" }, path),
      before != null && h("del", {}, text(before)),
      after != null && h("ins", {}, text(after)),
    ]);
  const more = fields.length - rows.length + moreFields;
  return h(
    "div",
    { class: "diff" },
    hidden && h("div", { class: "path" }, HIDDEN[hidden]),
    rows,
    more > 0 && h("div", { class: "path" }, `and ${counted(more, "more field")}`),
  );
}

/**
 * @param {string} label
 * @param {string} text A unified diff.
 */
export function textDiff(label, text) {
  const line = (/** @type {string} */ it) =>
    it.startsWith("+") || it.startsWith("-")
      ? h(it.startsWith("+") ? "ins" : "del", {}, it.slice(1))
      : h("div", { class: it.startsWith("@@") ? "path" : "same" }, it.replace(/^ /, ""));
  return scrollable(label, h("div", { class: "diff" }, text.trimEnd().split("\n").map(line)));
}

/**
 * @param {Change[]} changes
 * @param {{isOneObject?: boolean}} [options]
 */
export function changeList(changes, { isOneObject = false } = {}) {
  const item = (/** @type {Change} */ change) => {
    const { time, action, managers, propagation } = change;
    const justBefore = new Date(Date.parse(time) - 1).toISOString();
    const link = objectHref(change, action === "deleted" ? { tab: "versions" } : {});
    const origin = propagation && `snapshot ${propagation.snapshot} ${propagation.commit?.slice(0, 7) ?? ""}`;
    return h(
      "li",
      {},
      h("time", { datetime: time, title: moment(time) }, clock(time)),
      sign(...ACTIONS[action]),
      h(
        "div",
        {},
        h(
          "p",
          {},
          !isOneObject && [h("a", { href: link }, title(change)), " "],
          action,
          !isOneObject && ` in ${change.member}`,
          managers.length > 0 && muted(` by ${managers.join(", ")}`),
          origin && [" ", h("span", { class: "chip" }, origin.trim())],
        ),
        fieldDiff(change, isOneObject ? undefined : 4),
      ),
      h("a", { class: "quiet", href: here({ at: justBefore, continue: "", tab: "" }) }, "Go to just before"),
    );
  };
  return h("ol", { class: "changes" }, changes.map(item));
}

/**
 * @param {string | null} token
 * @param {boolean} isFirst
 */
export function changePager(token, isFirst) {
  const latest = !isFirst && h("a", { class: "button", href: here({ continue: "" }) }, "Latest");
  const earlier = token && h("a", { class: "button", id: "earlier", href: here({ continue: token }) }, "Earlier");
  return (latest || earlier) && h("nav", { class: "pager", "aria-label": "Pages of changes" }, latest, earlier);
}
