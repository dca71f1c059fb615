// The plugins, what those in shadow mode would have done, and what audits have found.

import { get, OWN } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { capitalized, duration, number, title } from "../lib/format.js";
import { objectHref } from "../lib/location.js";
import { panel } from "../lib/panel.js";
import {
  badge,
  card,
  chips,
  choice,
  heading,
  muted,
  note,
  offsetOf,
  pager,
  placeholder,
  prose,
  table,
  warnings,
} from "../lib/widgets.js";
import { isBroken } from "../problems.js";

const PAGE = 25;

/** @type {Record<string, [Tone, string]>} */
const STATES = {
  Running: ["good", "Running"],
  Shadow: ["busy", "In shadow mode"],
  LastGood: ["warn", "Last good version"],
  Refused: ["bad", "Refused"],
  Blocking: ["bad", "Blocking"],
};

/** @param {View} view */
export function plugins(view) {
  const { params, signal } = view;
  const list = panel(signal, {
    isLive: true,
    load: () => /** @type {Promise<Own<PluginStatus>>} */ (get(`${OWN}/plugins`, {}, { signal })),
    render: ({ items }) => {
      const { active = [], idle = [] } = Object.groupBy(items, ({ status }) =>
        status.state in STATES ? "active" : "idle",
      );
      active.sort((one, other) => Number(isBroken(other.status)) - Number(isBroken(one.status)));
      const headings = ["Name", "Kind", "State", "Calls", "Mean latency", "Failures", "Verdicts"];
      const names = idle.map(
        ({ metadata, status }) => metadata.name + (status.state === "Disabled" ? " (disabled)" : ""),
      );
      return [
        table("Plugins", headings, active.map(row)),
        idle.length > 0 && h("div", { class: "card-foot" }, muted(`Not in use: ${names.join(", ")}`)),
        active.filter(({ status }) => status.state === "Shadow").map(shadowResults),
      ];
    },
  });
  const severities = choice("Severity", "severity", [
    ["", "All"],
    ["medium", "Medium and up"],
    ["high", "High and up"],
  ]);
  return [
    heading("Plugins"),
    params.at && note("warn", "Plugins and findings have no history, so this screen shows the present."),
    card("In use", list),
    card("Findings", findings(view), severities),
  ];
}

/** @param {Own<PluginStatus>["items"][0]} plugin */
function row({ metadata, status }) {
  const [tone, state] = STATES[status.state] ?? ["plain", status.state];
  const behind = Boolean(status.behindSeconds) && muted(` ${status.behindSeconds} s behind`);
  return [
    [h("strong", { title: status.description }, metadata.name), " ", muted(status.version)],
    status.world,
    [badge(tone, state), behind, status.lastError && prose(muted(status.lastError))],
    number(status.calls),
    status.calls > 0 && duration(status.callSeconds / status.calls),
    status.failures > 0 ? badge("warn", number(status.failures)) : "0",
    chips(status.verdicts),
  ];
}

/** @param {Own<PluginStatus>["items"][0]} plugin */
function shadowResults({ metadata, status: { samples = [] } }) {
  const items =
    samples.length > 0
      ? samples.map((text) => h("li", {}, h("code", {}, text)))
      : h("li", {}, muted("Nothing so far."));
  return [h("h3", {}, `What ${metadata.name} would have done`), h("ul", { class: "stack" }, items)];
}

/** @param {View} view */
function findings({ params, signal }) {
  const row = (/** @type {Findings["items"][0]} */ it) => [
    badge(
      ["critical", "high"].includes(it.severity) ? "bad" : it.severity === "medium" ? "warn" : "plain",
      capitalized(it.severity),
    ),
    it.member,
    h("a", { href: objectHref(it, { at: "" }) }, title(it)),
    `${it.audit}: ${it.rule}`,
    prose(it.message),
  ];
  return panel(signal, {
    isLive: true,
    load: () =>
      /** @type {Promise<Warned<Findings>>} */ (
        get("/findings", { severity: params.severity, limit: PAGE, offset: offsetOf() }, { signal })
      ),
    render: ({ items, total, warnings: said }) =>
      total === 0
        ? placeholder("empty", "There are no findings", capitalized(said.join(". ")))
        : [
            warnings(said),
            table("Findings", ["Severity", "Member", "Object", "Rule", "Message"], items.map(row)),
            pager("Findings", { size: PAGE, shown: items.length, total }),
          ],
  });
}
