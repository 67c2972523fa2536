// One function: who calls it, what it calls, and its code.
import { figureCells, figureColumns, nameCell } from "../widgets/cells.js";
import { part } from "../widgets/elements.js";
import { RowList } from "../widgets/row_list.js";
import { CodePanel } from "./code_panel.js";
import { factsOf } from "./detail.js";
import { rankFunctions } from "./function_table.js";

/**
 * @import {App} from "../app.js"
 * @import {Code} from "../model/profile.js"
 * @import {Scene} from "../scene.js"
 */

export class FunctionView {
  element = part("function-view");
  lists = { callers: new RowList(part("callers")), callees: new RowList(part("callees")) };
  shownKey = "";

  /** @param {App} app */
  constructor(app) {
    this.address = app.address;
    this.code = new CodePanel(app.address);
    this.entry = part(app.isServed ? "code" : "callers");
  }

  /** With none chosen, the one at the top. @param {Scene} scene */
  async draw(scene) {
    const code = scene.chosen ?? rankFunctions(scene).at(0)?.code;
    const row = scene.selection.functions().find((each) => each.code === code);
    part("function-name").textContent = part("function-name").title = code?.name ?? "There is no function to show.";
    part("function-facts").textContent = row
      ? factsOf(scene, scene.profile.frames[row.code.frames[0]], row.total, row.self)
      : code
        ? "It has no samples in this selection."
        : "";
    part("function-parts").hidden = !code;
    if (!code) return;
    const isNew = this.shownKey !== code.key;
    this.shownKey = code.key;
    for (const side of /** @type {const} */ (["callers", "callees"]))
      this.drawNeighbours(scene, code, side, row?.total.now ?? 0, isNew);
    await this.code.draw(scene, code, row);
  }

  /** @param {Scene} scene @param {Code} code @param {"callers" | "callees"} side @param {number} whole @param {boolean} isNew */
  drawNeighbours(scene, code, side, whole, isNew) {
    const { selection, profile } = scene;
    const rows = scene.memory.of(side, [selection, code], () => selection.neighbours(code, side));
    const [amount, ...rest] = figureColumns(scene, "Total");
    const list = this.lists[side];
    list.show(
      {
        columns: [
          { ...amount, isMinor: profile.isComparison },
          ...rest,
          { title: side === "callers" ? "Called by" : "Calls", width: "1fr" },
        ],
        count: rows.length,
        cursor: isNew ? 0 : Math.min(list.rows.cursor, rows.length - 1),
        empty: side === "callers" ? "No stack has a caller above it." : "It calls nothing that was sampled.",
        open: (index) => this.address.set({ function: rows[index].code.key, copy: "0" }),
        cells: (index) => {
          const { code: other, total } = rows[index];
          return [...figureCells(scene, total, whole), nameCell(scene, profile.frames[other.frames[0]], total)];
        },
      },
      isNew,
    );
  }
}
