// Bundles and templates against members.

import { get } from "../lib/api.js";
import { awaitedWave, CELL_STATES, stateBadge } from "../lib/cells.js";
import { h } from "../lib/dom.js";
import { clock, fullName, number, title } from "../lib/format.js";
import { here, href } from "../lib/location.js";
import { panel } from "../lib/panel.js";
import {
  card,
  choice,
  emptyList,
  filterBox,
  heading,
  muted,
  note,
  offsetOf,
  pager,
  scrollable,
  sign,
  toolbar,
} from "../lib/widgets.js";
import { parse } from "../search/query.js";
import { results } from "../search/results.js";

const ROWS = 25;
const MEMBERS = 36;
/** With more members than this, a cell has room only for its sign. */
const MAX_ROOMY_MEMBERS = 6;

/** @param {Snapshot} snapshot */
const describeSnapshot = ({ number, time, commit }) =>
  `Snapshot ${number} of ${clock(time)}${commit ? `, at commit ${commit.slice(0, 7)}` : ""}`;

/** @param {View} view */
export function deliveries(view) {
  const { params, user, signal } = view;
  if (params.at) return deliveriesAt(params.at, view);
  const { contains, bundle, member, troubled } = params;
  const query = {
    contains,
    bundle,
    member,
    troubled,
    limit: ROWS,
    offset: offsetOf(),
    memberLimit: MEMBERS,
    memberOffset: offsetOf("memberOffset"),
  };
  const content = panel(signal, {
    load: () => /** @type {Promise<Matrix>} */ (get("/deliveries", query, { signal })),
    render: (matrix) => [
      matrix.stale && note("warn", `This may be out of date, because propagation waits: ${matrix.stale}`),
      matrix.items.length > 0
        ? [
            h(
              "div",
              { class: "card-head legend" },
              legend(),
              pager("Members", {
                size: MEMBERS,
                shown: matrix.members.length,
                total: matrix.totalMembers,
                parameter: "memberOffset",
              }),
            ),
            grid(matrix),
          ]
        : emptyList(
            troubled ? "Nothing is in trouble" : contains || bundle ? "Nothing matches" : "Nothing is delivered yet",
          ),
      pager("Templates", { size: ROWS, shown: matrix.items.length, total: matrix.total }),
      matrix.snapshot && h("div", { class: "card-foot" }, muted(describeSnapshot(matrix.snapshot))),
    ],
  });
  const rehearse =
    user.isAdministrator &&
    h("a", { class: "button", href: here({ dialog: "rehearse" }) }, "Rehearse the loss of a member");
  const head = h(
    "div",
    { class: "card-head" },
    choice("Rows", "troubled", [
      ["", "All"],
      ["1", "In trouble"],
    ]),
    toolbar(filterBox("Template", "contains"), filterBox("Member", "member")),
  );
  const subtitle = bundle && [
    `The objects of the Bundle ${bundle}. `,
    h("a", { href: href("deliveries") }, "Show everything"),
  ];
  return [heading("Deliveries", subtitle, rehearse), h("section", { class: "card" }, head, content)];
}

function legend() {
  const states = /** @type {CellState[]} */ (Object.keys(CELL_STATES));
  return toolbar(
    states.map((state) => stateBadge(state)),
    h("span", { class: "badge" }, h("span", { class: "sign behind" }), "Behind"),
  );
}

/** @param {Matrix} matrix */
function grid({ items, members }) {
  const isDense = members.length > MAX_ROOMY_MEMBERS;
  const head = h(
    "tr",
    {},
    h("th", { scope: "col" }, "Template"),
    members.map((name) => h("th", { scope: "col", class: "member" }, h("span", {}, name))),
  );
  const rows = items.map((row) =>
    h(
      "tr",
      {},
      rowHeading(row),
      members.map((name) => h("td", {}, cell(row, name, isDense))),
    ),
  );
  const table = h(
    "table",
    { class: isDense ? "matrix dense" : "matrix", onkeydown: moveFocus },
    h("thead", {}, head),
    h("tbody", {}, rows),
  );
  // Only one cell is a stop for Tab. The arrow keys reach the others.
  table.querySelector(".cell")?.removeAttribute("tabindex");
  return scrollable("Templates and members", table);
}

/** @param {MatrixRow} row */
function rowHeading({ object, problem, states }) {
  const isBundle = object.kind === "Bundle" && object.group === "moorline.io";
  const name = isBundle ? h("a", { href: href("deliveries", { bundle: object.name }) }, object.name) : fullName(object);
  const placed = Object.values(states).reduce((sum, count) => sum + count, 0);
  const progress = placed > 0 ? `healthy in ${number(states.healthy ?? 0)} of ${number(placed)}` : "in no member";
  return h(
    "th",
    { scope: "row" },
    h("strong", {}, name),
    h("p", {}, muted(`${object.kind} · ${progress}`)),
    problem && h("p", { class: "reason", title: problem }, problem),
  );
}

/**
 * @param {MatrixRow} row
 * @param {string} member
 * @param {boolean} isDense
 */
function cell({ object, cells }, member, isDense) {
  const own = Object.hasOwn(cells, member) && cells[member];
  if (!own) return null;
  const [tone, mark, text] = CELL_STATES[own.state];
  const wave = awaitedWave(own);
  const version = own.upToDate ? "present version" : "behind";
  const details = [version, own.replicas != null && `${own.replicas}×`, wave && `after wave ${wave}`]
    .filter(Boolean)
    .join(" · ");
  const attributes = {
    class: `cell ${tone} ${own.upToDate ? "" : "behind"}`,
    href: here({ dialog: "cell", target: member, template: JSON.stringify(object) }),
    tabindex: -1,
    "data-sign": mark,
    title: `${member}: ${text}. ${own.message}`,
    "aria-label": `${text} ${details}: ${title(object)} in ${member}`,
  };
  return h(
    "a",
    attributes,
    !isDense && [sign(tone, mark), h("span", {}, h("strong", {}, text), " ", h("small", {}, details))],
  );
}

/** @param {KeyboardEvent} event */
function moveFocus(event) {
  const [down, right] =
    { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key] ?? [];
  const from = event.target instanceof Element && event.target.closest("td");
  if (!from || down === undefined || right === undefined || event.altKey) return;
  event.preventDefault();
  const rows = from.closest("table")?.rows;
  const row = from.closest("tr")?.rowIndex ?? 0;
  for (let step = 1; ; step++) {
    const next = rows?.[row + down * step]?.cells[from.cellIndex + right * step];
    const link = next?.querySelector(".cell");
    if (link instanceof HTMLElement) link.focus();
    if (link || !next) return;
  }
}

/**
 * Bindings have no history, but the mirror knows what the members had.
 * @param {string} at
 * @param {View} view
 */
function deliveriesAt(at, view) {
  const snapshot = panel(view.signal, {
    load: () => /** @type {Promise<Activity>} */ (get("/activity", { from: at, to: at }, { signal: view.signal })),
    render: ({ snapshots: [it] }) =>
      note("plain", [
        it && `${describeSnapshot(it)} was in force. `,
        "Holds and health have no history. This is what the mirror had.",
      ]),
  });
  const objects = results(view, async () => parse("label:moorline.io/hub", []));
  return [heading("Deliveries"), card("What had been delivered", [snapshot, objects])];
}
