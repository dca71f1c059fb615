// An object against its earlier versions, and against its copies in other members.

import { get } from "../lib/api.js";
import { changeList, changePager, fieldDiff } from "../lib/changes.js";
import { h } from "../lib/dom.js";
import { clock, counted, some } from "../lib/format.js";
import { kindOf, resourceOf } from "../lib/kinds.js";
import { here, objectHref } from "../lib/location.js";
import { panel } from "../lib/panel.js";
import { badge, card, choice, muted, note, placeholder, toolbar, warnings } from "../lib/widgets.js";
import { parse } from "../search/query.js";
import { results } from "../search/results.js";

const PAGE = 25;
const MAX_LINKS = 12;

/** @param {Reference} object */
async function copiesOf(object) {
  return { resources: resourceOf(await kindOf(object)), namespaces: object.namespace, names: object.name };
}

/**
 * Says so if the last that history knows of the object is its deletion.
 * @param {Reference} object
 * @param {View} view
 */
export function deletion(object, { params, signal }) {
  const load = async () => {
    const query = { ...(await copiesOf(object)), clusters: object.member, to: params.at, limit: 1 };
    return /** @type {Changes} */ (await get("/changes", query, { signal })).items.find(
      (it) => it.action === "deleted",
    );
  };
  const render = (/** @type {Change | undefined} */ last) => {
    if (!last) return null;
    const justBefore = here({ at: new Date(Date.parse(last.time) - 1).toISOString() });
    return note("warn", [`It was deleted at ${clock(last.time)}. `, h("a", { href: justBefore }, "See it as it was")]);
  };
  // The tab below shows what is wrong.
  return panel(signal, { load: () => load().catch(() => undefined), render, isQuiet: true });
}

const statusChoice = () =>
  choice("Fields", "status", [
    ["", "Without status"],
    ["1", "With status"],
  ]);

/**
 * @param {Reference} object
 * @param {View} view
 */
export function versions(object, { params, signal }) {
  const more = {
    clusters: object.member,
    to: params.at,
    status: params.status,
    continue: params.continue,
    wholeValues: true,
    limit: PAGE,
  };
  const content = panel(signal, {
    load: async () =>
      /** @type {Warned<Changes>} */ (await get("/changes", { ...(await copiesOf(object)), ...more }, { signal })),
    render: (answer) => [
      warnings(answer.warnings),
      answer.items.length > 0
        ? changeList(answer.items, { isOneObject: true })
        : placeholder("empty", "It has not changed since its history begins"),
      changePager(answer.continue, !params.continue),
    ],
  });
  return card("Versions", content, statusChoice());
}

/**
 * @param {Reference} object
 * @param {View} view
 */
export function otherMembers(object, view) {
  const { params, signal } = view;
  const copies = results(view, async () => {
    const [search, kind] = [parse(`ns:${object.namespace ?? ""}`, []), await kindOf(object)];
    const filter = { ...search.filter, names: object.name };
    return { ...search, kind, filter };
  });
  if (params.at) return [note("plain", "Members are compared only in the present."), card("Copies", copies)];
  const differences = panel(signal, {
    load: async () =>
      /** @type {Warned<Differences>} */ (
        await get("/differences", { ...(await copiesOf(object)), status: params.status }, { signal })
      ),
    render: ({ items: [item], alike, warnings: said }) => [
      warnings(said),
      item
        ? describe(item, object)
        : alike > 0
          ? said.length > 0
            ? note("plain", "No difference shows in what could be compared.")
            : note("good", "It is alike in every member.")
          : placeholder("empty", "No member has it"),
    ],
  });
  return [card("How members differ", differences, statusChoice()), card("Copies", copies)];
}

/**
 * @param {Differences["items"][0]} item
 * @param {Reference} object
 */
function describe({ variants, missingIn, otherwiseIn }, object) {
  const group = (/** @type {typeof variants[0]} */ variant, /** @type {number} */ index) => {
    const { members } = variant;
    const links = members
      .slice(0, MAX_LINKS)
      .map((member) => h("a", { href: objectHref({ ...object, member }) }, member));
    const label =
      index === 0
        ? badge("plain", `As in ${counted(members.length, "member")}:`)
        : badge("warn", `Differs in ${counted(members.length, "member")}:`);
    return h("li", {}, toolbar(label, links, members.length > MAX_LINKS && muted("and more")), fieldDiff(variant));
  };
  return h(
    "ul",
    { class: "stack" },
    variants.map(group),
    otherwiseIn.length > 0 && h("li", {}, badge("warn", `Differs in other ways in ${some(otherwiseIn)}`)),
    missingIn.length > 0 && h("li", {}, badge("bad", `Missing in ${some(missingIn)}`)),
  );
}
