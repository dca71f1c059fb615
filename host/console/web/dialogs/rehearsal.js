// What the loss of a member, or a command, would do to each template.

import { get, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { number, some, title } from "../lib/format.js";
import { go, here } from "../lib/location.js";
import { panel } from "../lib/panel.js";
import { badge, muted, note, prose, table, toolbar } from "../lib/widgets.js";

const MAX_SUGGESTIONS = 20;

/** @type {Record<Fate, [Tone, string]>} */
const FATES = {
  nowhereToGo: ["bad", "Has nowhere to go"],
  noFailover: ["warn", "Has no failover"],
  moves: ["busy", "Moves"],
  elsewhere: ["good", "Is in other members too"],
};

/**
 * @param {Effects} effects
 * @param {string} ifNone
 */
export function describeEffects({ templates, counts }, ifNone) {
  if (templates.length === 0) return note("good", ifNone);
  const place = (/** @type {Effects["templates"][0]["before"]} */ targets) =>
    some(
      targets.map(({ name, replicas }) => (replicas == null ? name : `${name} (${replicas})`)),
      4,
    ) || "nowhere";
  const rows = templates.map(({ object, outcome, before, after, reason }) => [
    title(object),
    badge(...FATES[outcome]),
    prose([
      outcome === "moves" ? `From ${place(before)} to ${place(after)}` : `In ${place(before)}`,
      reason && h("p", {}, muted(reason)),
    ]),
  ]);
  const left = counts.reduce((sum, [, count]) => sum + count, 0) - templates.length;
  return [
    toolbar(
      counts
        .filter(([, count]) => count > 0)
        .map(([fate, count]) => badge(FATES[fate][0], `${FATES[fate][1]}: ${number(count)}`)),
    ),
    table("Effects", ["Template", "Outcome", "Where"], rows),
    left > 0 && note("plain", `And ${number(left)} more, none of them worse than these.`),
  ];
}

/** @param {View} view */
export function rehearse({ params: { target }, signal }) {
  const names = h("datalist", { id: "member-names" });
  const input = h("input", {
    id: "lost",
    list: names.id,
    required: true,
    value: target,
    autofocus: true,
    autocomplete: "off",
  });
  const suggest = async () => {
    /** @type {Members | undefined} */
    const members = await get("/members", { contains: input.value, limit: MAX_SUGGESTIONS }, { signal }).catch(
      () => undefined,
    );
    fill(
      names,
      members?.items.map(({ name }) => h("option", { value: name })),
    );
  };
  input.addEventListener("input", suggest);
  suggest();
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    go(here({ dialog: "rehearse", target: input.value.trim() }));
  };
  const form = h(
    "form",
    { class: "toolbar", onsubmit: submit },
    h("label", { for: input.id }, "Member"),
    input,
    names,
    h("button", { class: "primary" }, "Rehearse"),
  );
  const outcome =
    target &&
    panel(signal, {
      isLive: false,
      load: () => /** @type {Promise<Effects>} */ (post("/admin/preview", { without: target }, signal)),
      render: (effects) => describeEffects(effects, `Nothing is placed in ${target}.`),
    });
  const text = note("plain", "This changes nothing. It shows what would follow if the member stayed down.");
  return { title: target ? `Without ${target}` : "Rehearse the loss of a member", content: [text, form, outcome] };
}
