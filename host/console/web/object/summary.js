// An object at a glance, and as YAML.

import { get, request, TABLE, warningsOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { moment, plain } from "../lib/format.js";
import { kindOf, pathOf } from "../lib/kinds.js";
import { panel } from "../lib/panel.js";
import { card, chips, facts, prose, scrollable, table, warnings } from "../lib/widgets.js";
import { decorate } from "../search/results.js";

/** A longer text is shown without colours, which would take an element for each line. */
const MAX_COLOURED_LINES = 3000;
const YAML_KEY = /^(\s*(?:- )*)([\w./"'-]+:)(?= |$)(.*)$/;

/**
 * @param {Reference} object
 * @param {View} view
 * @returns {Promise<Warned<KubeObject>>}
 */
export async function loadObject(object, { params, signal }) {
  return get(pathOf(await kindOf(object), object), { at: params.at }, { signal });
}

/**
 * A member's custom kind can have anything under a usual name.
 * @template T
 * @param {T[] | undefined} list
 */
export const itemsOf = (list) => (Array.isArray(list) ? list.filter((it) => it && typeof it === "object") : []);

/**
 * @param {Reference} object
 * @param {View} view
 */
export function summary(object, { params, signal }) {
  /** @returns {Promise<Warned<Table>>} */
  const load = async () =>
    get(pathOf(await kindOf(object), object), { at: params.at, includeObject: "Object" }, { signal, accept: TABLE });
  return panel(signal, {
    load,
    render: ({ columnDefinitions, rows: [row], warnings: said }) => {
      if (!row) return null;
      const { metadata, spec, status } = row.object;
      /** @type {[Child, Child][]} */
      const columns = columnDefinitions
        .map(({ name }, index) => ({ name, text: plain(row.cells[index]) }))
        .filter(({ name, text }, index) => index > 0 && name !== "Name" && text !== "<none>")
        .map(({ name, text }) => [name, decorate(name, text)]);
      const pod = spec?.template?.spec ?? spec;
      const containers = [...itemsOf(pod?.initContainers), ...itemsOf(pod?.containers)].map((it) => [
        plain(it.name),
        plain(it.image),
      ]);
      const conditions = itemsOf(status?.conditions).map((it) => [
        plain(it.type),
        plain(it.status),
        plain(it.reason),
        prose(plain(it.message)),
      ]);
      const identity = facts([
        ["Created", metadata.creationTimestamp && moment(metadata.creationTimestamp)],
        ["UID", metadata.uid],
        ["Labels", metadata.labels && chips(metadata.labels)],
        ["Annotations", chips(metadata.annotations)],
      ]);
      return [
        warnings(said),
        h("div", { class: "columns" }, card("State", facts(columns)), card("Metadata", identity)),
        containers.length > 0 && card("Containers", table("Containers", ["Name", "Image"], containers)),
        conditions.length > 0 &&
          card("Conditions", table("Conditions", ["Type", "Status", "Reason", "Message"], conditions)),
      ];
    },
  });
}

/**
 * @param {Reference} object
 * @param {View} view
 */
export function yaml(object, { params, signal }) {
  const load = async () => {
    const response = await request(
      pathOf(await kindOf(object), object),
      { at: params.at },
      { signal, accept: "application/yaml" },
    );
    return { text: await response.text(), said: warningsOf(response) };
  };
  const coloured = (/** @type {string} */ line) => {
    const [, indent, key, rest] = line.match(YAML_KEY) ?? [];
    return key ? [indent, h("span", { class: "key" }, key), `${rest}\n`] : `${line}\n`;
  };
  const content = panel(signal, {
    load,
    render: ({ text, said }) => {
      const lines = text.trimEnd().split("\n");
      return [
        warnings(said),
        scrollable("YAML", h("pre", {}, lines.length > MAX_COLOURED_LINES ? text : lines.map(coloured))),
      ];
    },
  });
  return h("section", { class: "card" }, content);
}
