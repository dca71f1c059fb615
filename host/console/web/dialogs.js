// Opens the dialog that the URL names, over the screen.

import { cell } from "./dialogs/cell.js";
import { confirm, maintain } from "./dialogs/commands.js";
import { rehearse } from "./dialogs/rehearsal.js";
import { h } from "./lib/dom.js";
import { go, here } from "./lib/location.js";

/** @type {Map<string, (view: View) => {title: string, content: Child}>} */
const DIALOGS = new Map(
  Object.entries({ cell, confirm, rehearse, cordon: maintain, drain: maintain, uncordon: maintain }),
);

/** @param {View} view */
export function showDialog(view) {
  // They are all about the present.
  const draw = !view.params.at && DIALOGS.get(view.params.dialog ?? "");
  if (!draw) return;
  const { title, content } = draw(view);
  const close = (/** @type {Event} */ event) => {
    event.preventDefault();
    go(here({}));
  };
  const head = h(
    "div",
    { class: "card-head" },
    h("h2", { id: "dialog-title" }, title),
    h("button", { type: "button", onclick: close }, "Close"),
  );
  const dialog = h("dialog", { "aria-labelledby": "dialog-title", oncancel: close }, head, content);
  document.body.append(dialog);
  dialog.showModal();
  view.signal.addEventListener("abort", () => {
    dialog.close();
    dialog.remove();
  });
}
