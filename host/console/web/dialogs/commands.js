// The only writes of the console. Each first shows what it will do.

import { ApiError, get, messageOf, OWN, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { capitalized, counted, number } from "../lib/format.js";
import { panel } from "../lib/panel.js";
import { note, scrollable } from "../lib/widgets.js";
import { describeEffects } from "./rehearsal.js";

/** @type {Record<string, (member: string) => [does: string, done: string]>} */
const COMMANDS = {
  cordon: (it) => [`${it} keeps what it has, and takes nothing new.`, `${it} is cordoned.`],
  drain: (it) => [
    `${it} is cordoned, and all that can move leaves it. What cannot move stays.`,
    `${it} is being drained. Deliveries shows how far that is.`,
  ],
  uncordon: (it) => [
    `${it} takes new templates again. What has left it returns only by failback or a rebalance.`,
    `${it} takes new templates.`,
  ],
};

/**
 * A button that is replaced by the outcome.
 * @param {string} text
 * @param {() => Promise<string>} act
 */
function commandButton(text, act) {
  const place = h("div", { class: "card-foot", role: "status", tabindex: -1 });
  const click = async () => {
    button.disabled = true;
    fill(
      place,
      await act().then(
        (done) => note("good", done),
        (error) => note("bad", messageOf(error)),
      ),
    );
    place.focus();
  };
  const button = h("button", { type: "button", class: "danger", onclick: click }, text);
  place.append(button);
  return place;
}

/** @param {View} view */
export function maintain({ params: { dialog: command = "", target: member = "" }, signal }) {
  const [does, done = ""] = COMMANDS[command]?.(member) ?? [];
  const title = `${capitalized(command)} ${member}`;
  /** @returns {Promise<Effects>} */
  const load = () => post("/admin/preview", { [command]: member }, signal);
  const render = (/** @type {Effects} */ shown) => {
    const act = async () => {
      if (JSON.stringify(await load()) !== JSON.stringify(shown)) {
        throw new ApiError(
          409,
          "Nothing was done, because this is no longer what would happen. Close this, and look again.",
        );
      }
      await post("/admin/move", { [command]: member });
      return done;
    };
    return [
      note("plain", does),
      describeEffects(shown, "No template moves because of this."),
      commandButton(title, act),
    ];
  };
  return { title, content: panel(signal, { isLive: false, load, render }) };
}

/**
 * A group's id changes with its content, so the host approves nothing but what is shown.
 * @param {View} view
 */
export function confirm({ params: { target: id = "" }, user, signal }) {
  const load = async () => {
    /** @type {Own<PendingGroup>} */
    const { items } = await get(`${OWN}/pendingdeletions`, { fieldSelector: `status.id=${id}` }, { signal });
    if (!items[0]) throw new ApiError(404, "This group no longer waits, or its content has changed.");
    return items[0].status;
  };
  const act = async () => {
    await post(`/admin/confirm/${encodeURIComponent(id)}`, undefined);
    return "Confirmed.";
  };
  const render = (/** @type {PendingGroup} */ { summary, count, items }) => {
    const isWhole = items.length >= count;
    return [
      note("warn", capitalized(summary)),
      scrollable("What waits", h("pre", {}, items.join("\n")), "log"),
      !isWhole && note("warn", `Only the leader knows all ${number(count)}. Confirm them there.`),
      isWhole && user.isAdministrator && commandButton(`Confirm ${counted(count, "item")}`, act),
    ];
  };
  return { title: "Waiting for confirmation", content: panel(signal, { isLive: false, load, render }) };
}
