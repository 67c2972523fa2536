// The same tree as the flame graph's, as rows with figures.
import { hashOf } from "../model/box.js";
import { figureCells, figureColumns, nameCell } from "../widgets/cells.js";
import { make, part } from "../widgets/elements.js";
import { RowList } from "../widgets/row_list.js";
import { describeBox } from "./detail.js";
import { FlameView } from "./flame_view.js";

/**
 * @import {App} from "../app.js"
 * @import {Box} from "../model/box.js"
 * @import {Scene} from "../scene.js"
 * @typedef {{box: Box, id: string, isOpen: boolean}} TreeRow
 */

/**
 * From the top down, the hot path is open to begin with.
 * @param {Box} root @param {Set<string>} toggled @param {Box[]} opened Those that must be open. `toggled` is changed to suit.
 */
function listTreeRows(root, toggled, opened) {
  /** @type {TreeRow[]} */
  const rows = [];
  const mustBeOpen = new Set(opened);
  const pending = root
    .children()
    .map((box) => ({ box, above: "" }))
    .reverse();
  for (let next; (next = pending.pop());) {
    const { box } = next;
    const id = hashOf(next.above + box.step()).toString(36);
    const startsOpen = !box.outlook.inverted && box.width >= root.width / 5;
    if (mustBeOpen.has(box)) toggled[startsOpen ? "delete" : "add"](id);
    const isOpen = startsOpen !== toggled.has(id);
    rows.push({ box, id, isOpen });
    for (const child of isOpen ? box.children().toReversed() : []) pending.push({ box: child, above: id });
  }
  return rows;
}

export class TreeView {
  element = part("tree-view");
  list = new RowList(part("tree"));
  entry = this.list.element;

  /** @param {App} app */
  constructor(app) {
    this.address = app.address;
  }

  /** @param {Scene} scene */
  draw(scene) {
    const { state, profile } = scene;
    const root = scene.root();
    const cursor = root.find(state.cursor);
    const toggled = new Set(state.toggled.split(".").filter(Boolean));
    const rows = listTreeRows(root, toggled, cursor.path().slice(0, -1));
    const changes = (/** @type {Box} */ box) => ({ ...FlameView.at(scene, box), toggled: [...toggled].join(".") });
    const go = (/** @type {Box} */ box) => this.address.set(changes(box), "cursor");
    const toggle = (/** @type {TreeRow} */ { box, id }) => {
      if (!toggled.delete(id)) toggled.add(id);
      go(box);
    };
    if (profile.frames[cursor.frame].code === (scene.chosen ?? null)) describeBox(scene, cursor);
    this.list.show({
      columns: [
        ...figureColumns(scene, "Total"),
        ...figureColumns(scene, "Self"),
        { title: state.inverted ? "Function, and its callers" : "Function, and what it calls", width: "1fr" },
        { title: "Binary", width: "130px", isMinor: true },
      ],
      count: rows.length,
      cursor: rows.findIndex(({ box }) => box === cursor),
      empty: "There are no samples to show.",
      cells: (index, row, first) => this.cells(scene, rows, index, row, first),
      moved: (index) => go(rows[index].box),
      open: (index) => toggle(rows[index]),
      click: (index, { target }) => target instanceof Element && target.matches(".twist") && toggle(rows[index]),
      press: (key, index) => {
        const { box, isOpen } = rows[index];
        const hasChildren = box.children().length > 0;
        if (key === "ArrowLeft" && isOpen && hasChildren) toggle(rows[index]);
        else if (key === "ArrowLeft") go(box.depth > 1 && box.parent ? box.parent : box);
        else if (key === "ArrowRight") go(box.children()[0] ?? box);
        else if (key === "*") go(TreeView.heaviestBelow(box));
        else return false;
        return true;
      },
    });
  }

  /** @param {Box} box */
  static heaviestBelow(box) {
    while (box.children().length > 0) box = box.children()[0];
    return box;
  }

  /** @param {Scene} scene @param {TreeRow[]} rows @param {number} index @param {HTMLElement} row @param {number} first */
  cells(scene, rows, index, row, first) {
    const { box, isOpen } = rows[index];
    const frame = scene.profile.frames[box.frame];
    const hasChildren = box.children().length > 0;
    const branch = make(
      "span",
      "branch",
      make("span", "twist", !hasChildren ? "" : isOpen ? "▾" : "▸"),
      nameCell(scene, frame, box.total),
    );
    // Deep in the tree, the levels that are out of sight take no room.
    const outermost = Math.min(...rows.slice(first, first + 60).map((each) => each.box.depth));
    branch.style.paddingLeft = `min(55%, ${10 * Math.max(0, box.depth - outermost)}px)`;
    row.ariaLevel = `${box.depth}`;
    if (hasChildren) row.ariaExpanded = `${isOpen}`;
    return [
      ...figureCells(scene, box.total),
      ...figureCells(scene, box.self()),
      branch,
      make("span", "about", frame.binary),
    ];
  }
}
