// How a template stands in a member, in words and signs.

import { h } from "./dom.js";
import { sign } from "./widgets.js";

/** @type {Record<CellState, [tone: Tone, sign: string, text: string]>} */
export const CELL_STATES = {
  healthy: ["good", "✓", "Healthy"],
  progressing: ["busy", "◔", "Not yet healthy"],
  applying: ["busy", "↓", "Being applied"],
  leaving: ["busy", "→", "Leaving"],
  held: ["warn", "❙❙", "Held"],
  unreachable: ["bad", "?", "Unreachable"],
  unhealthy: ["bad", "!", "Unhealthy"],
  failed: ["bad", "✕", "Not applied"],
};

/**
 * @param {CellState} state
 * @param {Child} [text]
 */
export function stateBadge(state, text = CELL_STATES[state][2]) {
  return h("span", { class: "badge" }, sign(CELL_STATES[state][0], CELL_STATES[state][1]), text);
}

/** @param {Cell} cell The built-in gates that roll out in waves say which wave a member waits for. */
export const awaitedWave = (cell) => (cell.state === "held" && cell.message.match(/waiting for wave (\d+)/)?.[1]) || "";
