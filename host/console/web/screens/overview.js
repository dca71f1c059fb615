// What is wrong, and then the members.

import { get, optional } from "../lib/api.js";
import { changeList } from "../lib/changes.js";
import { h } from "../lib/dom.js";
import { capitalized, clock, counted, number } from "../lib/format.js";
import { here, href } from "../lib/location.js";
import { panel } from "../lib/panel.js";
import {
  badge,
  card,
  chips,
  filterBox,
  heading,
  muted,
  note,
  offsetOf,
  pager,
  placeholder,
  prose,
  sign,
  table,
  toolbar,
  warnings,
} from "../lib/widgets.js";
import { isBroken, loadHealth, problemsOf } from "../problems.js";

const PAGE = 25;

/** @type {Record<Member["state"], Tone>} */
const TONES = { unreachable: "bad", failing: "bad", starting: "busy", ready: "good" };

/** @param {View} view */
export function overview(view) {
  const { params, user, signal } = view;
  if (params.at) return overviewAt(params.at, view);
  const health = panel(signal, {
    load: () => loadHealth(signal),
    render: (data) => [tiles(data), attention(data, user)],
  });
  return [heading("Overview"), health, card("Members", members(view), filterBox("Name or label", "members"))];
}

/** @param {import("../problems.js").Health} health */
function tiles({ members, propagation, plugins, findings }) {
  /** @type {(name: string, link: string, bad: number, figure: string, detail: string) => Child} */
  const tile = (name, link, bad, figure, detail) =>
    h(
      "a",
      { class: "card tile", href: link },
      muted(name),
      h("strong", {}, figure),
      badge(bad > 0 ? "warn" : "good", detail),
    );
  const share = (/** @type {number} */ bad, /** @type {string} */ word) =>
    bad > 0 ? `${number(bad)} ${word}` : `none ${word}`;
  const unhealthy = propagation ? propagation.bindings - propagation.healthy : 0;
  const running = plugins?.filter((it) => it.state === "Running" || it.state === "Shadow").length ?? 0;
  const broken = plugins?.filter(isBroken).length ?? 0;
  return h(
    "div",
    { class: "tiles" },
    tile("Members", href("search"), members.troubled, number(members.total), share(members.troubled, "in trouble")),
    propagation &&
      tile(
        "Templates",
        href("deliveries"),
        unhealthy,
        number(propagation.bindings),
        unhealthy ? share(unhealthy, "not healthy") : "all healthy",
      ),
    plugins && tile("Plugins running", href("plugins"), broken, number(running), share(broken, "broken")),
    tile("Findings", href("plugins"), findings.total, number(findings.total), "medium or worse"),
  );
}

/**
 * @param {import("../problems.js").Health} health
 * @param {User} user
 */
function attention(health, user) {
  const { problems, total } = problemsOf(health, user);
  const scope = user.isAdministrator ? "" : " in what you may see";
  const item = (/** @type {import("../problems.js").Problem} */ { tone, area, subject, reason, link, action }) =>
    h(
      "li",
      {},
      sign(tone),
      muted(area),
      h("div", {}, link ? h("a", { href: link }, subject) : h("strong", {}, subject), reason && h("p", {}, reason)),
      action && h("a", { class: "button", href: link }, action),
    );
  if (total === 0) return card("Nothing needs attention", note("good", `No problem is known${scope}.`));
  return card(
    `${counted(total, "thing needs", "things need")} attention`,
    h("ul", { class: "problems" }, problems.map(item)),
  );
}

/** @param {View} view */
function members({ params, user, signal }) {
  const load = async () => {
    /** @type {Members} */
    const list = await get("/members", { contains: params.members, limit: PAGE, offset: offsetOf() }, { signal });
    const matrix = user.isAdministrator && (await optional(get("/deliveries", { limit: 0 }, { signal }), [503]));
    return { ...list, canMove: Boolean(matrix) };
  };
  return panel(signal, {
    load,
    render: ({ items, total, canMove }) => {
      if (total === 0) return placeholder("empty", params.members ? "No member matches" : "There is no member yet");
      const hasDetails = items.some((it) => it.labels);
      const headings = [
        "Name",
        "State",
        ...(hasDetails ? ["Version", "Resources in step", "Labels"] : []),
        ...(canMove ? ["Maintenance"] : []),
      ];
      const rows = items.map((member) => memberRow(member, hasDetails).concat(canMove ? [actions(member)] : []));
      return [table("Members", headings, rows), pager("Members", { size: PAGE, shown: items.length, total })];
    },
  });
}

/**
 * @param {Member} member
 * @param {boolean} hasDetails
 * @returns {Child[]}
 */
function memberRow({ name, state, problem, version, labels, resources, synced = 0, cordon }, hasDetails) {
  const states = [badge(TONES[state], capitalized(state)), cordon && badge("warn", capitalized(cordon))];
  const progress = resources !== undefined && [
    h("progress", { max: resources || 1, value: synced, "aria-hidden": "true" }),
    `${synced} of ${resources}`,
  ];
  return [
    h("a", { href: href("search", { q: `member:${name}` }) }, name),
    [toolbar(states), problem && prose(muted(problem))],
    ...(hasDetails ? [version, progress, chips(labels)] : []),
  ];
}

/** @param {Member} member */
function actions({ name, cordon }) {
  const offered = !cordon ? ["cordon", "drain"] : cordon === "cordoned" ? ["uncordon", "drain"] : ["uncordon"];
  const link = (/** @type {string} */ dialog) =>
    h(
      "a",
      { class: "button small", href: here({ dialog, target: name }), "aria-label": `${capitalized(dialog)} ${name}` },
      capitalized(dialog),
    );
  return toolbar(offered.map(link));
}

/**
 * Only the mirror has a past, so this is made from that.
 * @param {string} at
 * @param {View} view
 */
function overviewAt(at, { signal }) {
  const outages = panel(signal, {
    load: () => /** @type {Promise<Activity>} */ (get("/activity", { from: at, to: at }, { signal })),
    render: ({ outages, moreOutages }) => {
      if (outages.length === 0) return note("good", "No member is known to have been out of step.");
      const rows = outages.map(({ member, from, to }) => [member, clock(from), to ? clock(to) : "now"]);
      return [
        table("Outages", ["Member", "Out of step from", "Until"], rows),
        moreOutages > 0 && note("warn", `And ${number(moreOutages)} more.`),
      ];
    },
  });
  const changes = panel(signal, {
    load: () => /** @type {Promise<Warned<Changes>>} */ (get("/changes", { to: at, limit: 10 }, { signal })),
    render: ({ items }) =>
      items.length > 0 ? changeList(items) : placeholder("empty", "History has no earlier change"),
  });
  const members = panel(signal, {
    load: () => /** @type {Promise<Members>} */ (get("/members", { limit: PAGE, offset: offsetOf() }, { signal })),
    render: ({ items, total }) => [
      warnings(["These are today's members. Their versions, labels and health have no history."]),
      toolbar(
        items.map(({ name }) => h("a", { class: "button", href: href("search", { q: `member:${name}` }) }, name)),
      ),
      pager("Members", { size: PAGE, shown: items.length, total }),
    ],
  });
  return [
    heading("Overview"),
    card("Members that were out of step", outages),
    card("The last changes before then", changes),
    card("Look into a member as it was", members),
  ];
}
