// One object of one member.

import { h } from "../lib/dom.js";
import { href } from "../lib/location.js";
import { choice, heading, placeholder } from "../lib/widgets.js";
import { deletion, otherMembers, versions } from "../object/comparisons.js";
import { events, family, logs } from "../object/related.js";
import { summary, yaml } from "../object/summary.js";

/** @type {[tab: string, text: string, draw: (object: Reference, view: View) => Child][]} */
const TABS = [
  ["", "Summary", summary],
  ["yaml", "YAML", yaml],
  ["events", "Events", events],
  ["family", "Owners and children", family],
  ["versions", "Versions", versions],
  ["members", "Other members", otherMembers],
  ["logs", "Logs", logs],
];

/** @param {View} view */
export function object(view) {
  const { member, apiVersion, kind, namespace, name, tab = "" } = view.params;
  if (!member || !apiVersion || !kind || !name) {
    return [heading("Object"), placeholder("empty", "This link names no object", "It may have been cut short.")];
  }
  const reference = { member, apiVersion, kind, namespace, name };
  const tabs = TABS.filter(([it]) => it !== "logs" || (kind === "Pod" && apiVersion === "v1"));
  const draw = tabs.find(([it]) => it === tab)?.[2] ?? summary;
  const link = (/** @type {string} */ text, /** @type {string} */ q) => h("a", { href: href("search", { q }) }, text);
  const place = [
    `${kind} in `,
    namespace && ["the namespace ", link(namespace, `member:${member} ns:${namespace}`), " of "],
    "the member ",
    link(member, `member:${member}`),
  ];
  return [
    heading(name, place),
    deletion(reference, view),
    choice(
      "Parts of the object",
      "tab",
      tabs.map(([value, text]) => [value, text]),
      "tabs",
    ),
    draw(reference, view),
  ];
}
