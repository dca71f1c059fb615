// One template in one member: why it is as it is, and what is still to change.

import { ApiError, get, post } from "../lib/api.js";
import { stateBadge } from "../lib/cells.js";
import { textDiff } from "../lib/changes.js";
import { h } from "../lib/dom.js";
import { capitalized, title } from "../lib/format.js";
import { objectHref } from "../lib/location.js";
import { panel } from "../lib/panel.js";
import { facts, muted, note, placeholder } from "../lib/widgets.js";

/**
 * @param {string | undefined} text
 * @returns {TemplateId | undefined}
 */
function readTemplate(text) {
  try {
    const { group, kind, namespace, name } = JSON.parse(text ?? "");
    return { group: String(group), kind: String(kind), namespace: String(namespace), name: String(name) };
  } catch {
    return undefined;
  }
}

/** @param {View} view */
export function cell({ params, user, signal }) {
  const object = readTemplate(params.template);
  const member = params.target ?? "";
  if (!object) return { title: "Not found", content: placeholder("empty", "This link names no template") };

  const load = async () => {
    /** @type {Matrix} */
    const matrix = await get("/deliveries", { contains: title(object), bundle: params.bundle, member }, { signal });
    const row = matrix.items.find((it) => title(it.object) === title(object) && it.object.group === object.group);
    const own = row && Object.hasOwn(row.cells, member) && row.cells[member];
    if (!own) throw new ApiError(404, `${title(object)} is not placed in ${member}.`);
    return { own, apiVersion: row.apiVersion };
  };
  const state = panel(signal, {
    load,
    render: ({ own, apiVersion }) =>
      facts([
        ["State", stateBadge(own.state)],
        ["Why", own.message],
        ["Version", own.upToDate ? "It has the present version." : "It lacks the present version."],
        ["Health", own.health],
        ["Replicas", own.replicas],
        [
          "Object",
          object.group !== "moorline.io" &&
            h("a", { href: objectHref({ ...object, apiVersion, member }) }, `Open it in ${member}`),
        ],
      ]),
  });
  const more = user.isAdministrator
    ? [
        h("h3", {}, "Still to come"),
        pendingDiff(object, member, signal),
        h("h3", {}, "Explanation"),
        explanation(object, member, signal),
      ]
    : note("plain", "Only the administrator can see the explanation, and the diff that is still to come.");
  return { title: `${title(object)} in ${member}`, content: [state, more] };
}

/**
 * @param {TemplateId} object
 * @param {string} member
 * @param {AbortSignal} signal
 */
function explanation({ group, kind, namespace, name }, member, signal) {
  const query = { kind: group ? `${kind}.${group}` : kind, namespace, name, member };
  return panel(signal, {
    load: () => /** @type {Promise<string[]>} */ (post("/admin/explain", query, signal)),
    render: (lines) =>
      h(
        "pre",
        { class: "wrapped" },
        lines
          .slice(1)
          .map((line) => line.replace(/^ {2}/, ""))
          .join("\n"),
      ),
  });
}

/**
 * @param {TemplateId} object
 * @param {string} member
 * @param {AbortSignal} signal
 */
function pendingDiff(object, member, signal) {
  const change = (/** @type {PendingDiff["changes"][0]} */ { action, object, held, remark, diff }) =>
    h(
      "li",
      {},
      h(
        "p",
        {},
        h("strong", {}, `${capitalized(action)} ${title(object)}`),
        held && muted(` · held: ${held}`),
        remark && muted(` · ${remark}`),
      ),
      diff && textDiff(`Diff of ${title(object)}`, diff),
    );
  return panel(signal, {
    // Each look makes the member do a dry run.
    isLive: false,
    load: () => /** @type {Promise<PendingDiff>} */ (post("/admin/preview", { diff: { object, member } }, signal)),
    render: ({ changes, errors }) => [
      errors.map((error) => note("bad", error)),
      changes.length > 0
        ? h("ul", { class: "stack" }, changes.map(change))
        : errors.length === 0 && note("good", "Nothing is left to change."),
    ],
  });
}
