// Saves the rows of a search as a CSV file.

import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { loadPage, tabulate } from "./results.js";

const MAX_ROWS = 10_000;

/** @param {string} text A spreadsheet would run a cell that starts like a formula. */
const cell = (text) => `"${text.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`;

/**
 * Returns what to tell the person.
 * @param {import("./query.js").Search} search
 * @param {View} view
 */
export async function saveCsv(search, { params, signal }) {
  const answer = await loadPage(search, { at: params.at, orderby: params.sort, limit: MAX_ROWS }, signal);
  const { headings, rows } = tabulate(answer, search.kind, true);
  const lines = [headings, ...rows.map((row) => row.texts)].map((cells) => `${cells.map(cell).join(",")}\r\n`);
  const isCut = Boolean(answer.metadata.continue);
  // Without the mark, Excel does not read it as UTF-8.
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  h("a", { href, download: `${search.kind?.plural ?? "objects"}${isCut ? `-first-${MAX_ROWS}` : ""}.csv` }).click();
  URL.revokeObjectURL(href);
  const saved = counted(rows.length, "row");
  return isCut ? `Saved only the first ${saved}. For all, use moorline search -o csv.` : `Saved ${saved}.`;
}
