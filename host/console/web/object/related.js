// What belongs with an object: its Events, its owners and children, and its logs.

import { ApiError, get, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { clock, title } from "../lib/format.js";
import { kindOf, kinds, pathOf } from "../lib/kinds.js";
import { objectHref } from "../lib/location.js";
import { panel } from "../lib/panel.js";
import {
  badge,
  card,
  choice,
  muted,
  note,
  placeholder,
  prose,
  scrollable,
  table,
  toolbar,
  warnings,
} from "../lib/widgets.js";
import { parse } from "../search/query.js";
import { results } from "../search/results.js";
import { itemsOf, loadObject } from "./summary.js";

const MAX_EVENTS = 100;
const LOG_LINES = 500;
const MAX_LOG_BYTES = 1 << 20;

/**
 * @param {Reference} object
 * @param {View} view
 */
export function events(object, view) {
  const { params, signal } = view;
  /** @returns {Promise<Warned<{items: KubeEvent[], metadata: {continue?: string}}>>} */
  const load = async () => {
    const [kind, { metadata }] = await Promise.all([
      kindOf({ apiVersion: "v1", kind: "Event" }),
      loadObject(object, view),
    ]);
    const query = {
      fieldSelector: `involvedObject.uid=${metadata.uid}`,
      orderby: "resource_version desc",
      limit: MAX_EVENTS,
    };
    return get(pathOf(kind, { member: object.member }), { ...query, at: params.at }, { signal });
  };
  const row = (/** @type {KubeEvent} */ it) => [
    clock(it.lastTimestamp ?? it.eventTime ?? it.metadata.creationTimestamp ?? ""),
    badge(it.type === "Warning" ? "warn" : "plain", it.type),
    it.reason,
    it.count ?? 1,
    prose(it.message),
  ];
  const content = panel(signal, {
    load,
    render: ({ items, metadata, warnings: said }) => [
      warnings(said),
      items.length > 0
        ? table("Events", ["Last seen", "Type", "Reason", "Count", "Message"], items.map(row))
        : placeholder("empty", "It has no Events"),
      metadata.continue && note("plain", `These are the latest ${MAX_EVENTS}.`),
    ],
  });
  return card("Events", content);
}

/**
 * @param {Reference} object
 * @param {View} view
 */
export function family(object, view) {
  const owners = panel(view.signal, {
    load: async () => ({
      references: itemsOf((await loadObject(object, view)).metadata.ownerReferences),
      all: await kinds(),
    }),
    render: ({ references, all }) => {
      const link = (/** @type {typeof references[0]} */ owner) => {
        const kind = all.find((it) => it.apiVersion === owner.apiVersion && it.kind === owner.kind);
        const place = { ...owner, member: object.member, namespace: kind?.isNamespaced ? object.namespace : "" };
        return kind
          ? h("a", { class: "button", href: objectHref(place, { tab: "family" }) }, title(owner))
          : muted(`${title(owner)}, which you cannot read here`);
      };
      return references.length > 0 ? toolbar(references.map(link)) : placeholder("empty", "It has no owner");
    },
  });
  const children = results(view, async () => {
    const { uid } = (await loadObject(object, view)).metadata;
    return parse(
      `member:${object.member} ns:${object.namespace ?? ""} field:metadata.ownerReferences[].uid=${uid}`,
      [],
    );
  });
  return [card("Owners", owners), card("Children", children)];
}

/**
 * @param {Reference} object
 * @param {View} view
 */
export function logs(object, view) {
  const { params, signal } = view;
  const load = async () => {
    if (params.at) throw new ApiError(404, "Logs come from the member itself, so they have no past.");
    const { spec } = await loadObject(object, view);
    const names = [...itemsOf(spec?.containers), ...itemsOf(spec?.initContainers)].map((it) => it.name);
    const query = { container: params.container ?? names[0], tailLines: LOG_LINES, limitBytes: MAX_LOG_BYTES };
    const response = await request(`${pathOf(await kindOf(object), object)}/log`, query, { signal, accept: "*/*" });
    return { names, text: await response.text() };
  };
  const content = panel(signal, {
    load,
    render: ({ names, text }) => [
      names.length > 1 &&
        toolbar(
          choice(
            "Container",
            "container",
            names.map((name, index) => [index ? name : "", name]),
          ),
        ),
      text ? scrollable("Log", h("pre", {}, text), "log") : placeholder("empty", "The log is empty"),
    ],
  });
  return card(`The last ${LOG_LINES} lines`, content);
}
