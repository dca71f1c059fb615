// Changes over time, with snapshots and outages. A moment that is chosen here holds for every screen.

import { get } from "../lib/api.js";
import { changeList, changePager } from "../lib/changes.js";
import { h } from "../lib/dom.js";
import { clock, counted, isTime, number } from "../lib/format.js";
import { kinds } from "../lib/kinds.js";
import { go, here } from "../lib/location.js";
import { panel } from "../lib/panel.js";
import { card, choice, heading, muted, placeholder, toolbar, warnings } from "../lib/widgets.js";
import { searchBox } from "../search/box.js";
import { parse } from "../search/query.js";

const PAGE = 50;
const MAX_LANES = 5;
const MINUTE_MS = 60_000;

/** @param {number} time */
const chooseMoment = (time) => go(here({ at: new Date(time).toISOString(), continue: "" }));

/** @param {View} view */
export function timeline(view) {
  const { params, signal } = view;
  const minutes = Number(params.minutes) || 60;
  const filter = async () => ({
    ...parse(params.q ?? "", await kinds()).withTypes,
    from: new Date(Date.now() - minutes * MINUTE_MS).toISOString(),
    status: params.status,
  });
  const activity = panel(signal, {
    load: async () => /** @type {Activity} */ (await get("/activity", await filter(), { signal })),
    render: (answer) => chart(answer, params.at),
  });
  const load = async () => {
    const query = {
      ...(await filter()),
      ...(params.at && { from: "", to: params.at }),
      continue: params.continue,
      limit: PAGE,
    };
    /** @type {Warned<Changes>} */
    const { items, continue: token, warnings } = await get("/changes", query, { signal });
    return { items, token, said: warnings };
  };
  const changes = panel(signal, {
    load,
    render: ({ items, token, said }) => [
      items.length > 0 ? changeList(items) : placeholder("empty", "Nothing has changed in this time"),
      changePager(token, !params.continue),
      warnings(said),
    ],
  });
  const ranges = choice("Time", "minutes", [
    ["15", "15 min"],
    ["", "1 h"],
    ["360", "6 h"],
    ["1440", "24 h"],
  ]);
  return [
    heading("Timeline", "Choose a moment, and every screen shows the fleet as it was then.", momentForm(params.at)),
    searchBox(view, { hint: "deployments ns:shop" }),
    card("Activity", activity, ranges),
    card(
      params.at ? "Changes up to the chosen moment" : "Changes",
      changes,
      choice("Changes", "status", [
        ["", "Without status"],
        ["1", "With status"],
      ]),
    ),
  ];
}

/** @param {string | undefined} at */
function momentForm(at) {
  const time = new Date(at && isTime(at) ? at : Date.now());
  const value = new Date(time.getTime() - time.getTimezoneOffset() * MINUTE_MS).toISOString().slice(0, 19);
  const input = h("input", {
    id: "moment",
    type: "datetime-local",
    step: 1,
    required: true,
    value,
    "aria-label": "Moment",
  });
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    chooseMoment(new Date(input.value).getTime());
  };
  return h("form", { class: "toolbar", onsubmit: submit }, input, h("button", {}, "Go there"));
}

/**
 * @param {Activity} activity
 * @param {string | undefined} at
 */
function chart({ from, to, counts, maxCount, outages, moreOutages, snapshots }, at) {
  const [start, end] = [Date.parse(from), Date.parse(to)];
  const length = Math.max(1, end - start);
  const percent = (/** @type {number} */ time) => Math.min(100, Math.max(0, ((time - start) / length) * 100));
  const largest = Math.max(1, ...counts);
  const amount = (/** @type {number} */ count) =>
    count < maxCount ? counted(count, "change") : `${maxCount} changes or more`;
  const bars = counts.map((count, index) => {
    const time = Math.floor(start + (length * (index + 1)) / counts.length);
    const bar = h("span", { style: { height: `${count && Math.max(3, (count / largest) * 100)}%` } });
    return h("div", { title: `${amount(count)}, up to ${clock(time)}`, onclick: () => chooseMoment(time) }, bar);
  });
  const lane = (/** @type {Child} */ name, /** @type {Child} */ marks) => [
    h("span", { class: "lane-name" }, name),
    h("div", { class: "lane" }, marks),
  ];
  const marks = snapshots.map(({ time, number, commit }) => {
    const text = `Snapshot ${number} at ${clock(time)}${commit ? `, commit ${commit.slice(0, 7)}` : ""}`;
    return h("span", {
      class: "snapshot",
      role: "img",
      "aria-label": text,
      title: text,
      style: { left: `${percent(Date.parse(time))}%` },
    });
  });
  const byMember = [...Map.groupBy(outages, (it) => it.member)];
  const outage = (/** @type {Activity["outages"][0]} */ { member, from, to }) => {
    const text = `${member} was out of step from ${clock(from)} to ${to ? clock(to) : "now"}`;
    const style = { left: `${percent(Date.parse(from))}%`, right: `${100 - percent(to ? Date.parse(to) : end)}%` };
    return h("span", { class: "outage", role: "img", "aria-label": text, title: text, style });
  };
  const others = byMember.slice(MAX_LANES);
  const chosen = at && isTime(at) && h("span", { class: "cursor", style: { left: `${percent(Date.parse(at))}%` } });
  const total = counts.reduce((sum, count) => sum + count, 0);
  const summary = `${largest < maxCount ? "" : "At least "}${counted(total, "change")} from ${clock(start)} to ${clock(end)}`;
  return [
    h(
      "div",
      { class: "chart" },
      h("span", { class: "lane-name" }, largest < maxCount ? number(largest) : `${maxCount}+`),
      h("div", { class: "bars", role: "img", "aria-label": summary }, bars, chosen),
      snapshots.length > 0 && lane("Snapshots", marks),
      byMember.slice(0, MAX_LANES).map(([member, own]) => lane(member, own.map(outage))),
      others.length > 0 &&
        lane(
          `${number(others.length)}${moreOutages ? "+" : ""} more`,
          others.flatMap(([, own]) => own.map(outage)),
        ),
      h("span"),
      h(
        "div",
        { class: "axis" },
        [0, 0.5, 1].map((part) => h("span", {}, clock(start + length * part))),
      ),
    ),
    h(
      "div",
      { class: "card-foot" },
      muted(summary),
      toolbar(key("snapshot", "Snapshot"), key("outage", "Member out of step")),
    ),
  ];
}

/** @type {(kind: string, text: string) => Child} */
const key = (kind, text) => h("span", { class: "badge" }, h("span", { class: kind }), text);
