// A function's source lines or instructions, with what each of them and each of their calls costs.
import { instructionRows, sourceRows } from "../model/code_rows.js";
import { amountCell, changeCell, figureColumns, shareCell } from "../widgets/cells.js";
import { make, part, problemItem, showOptions, typedPart } from "../widgets/elements.js";
import { amountText } from "../widgets/figures.js";
import { RowList } from "../widgets/row_list.js";

/**
 * @import {CodeRow} from "../model/code_rows.js"
 * @import {Code} from "../model/profile.js"
 * @import {FunctionRow} from "../model/selection.js"
 * @import {Scene} from "../scene.js"
 * @import {Cost} from "../sources/source.js"
 * @import {Address} from "../state.js"
 */

export class CodePanel {
  list = new RowList(part("code"), 19);
  copies = typedPart("copy", HTMLSelectElement);
  shownKey = "";

  /** @param {Address} address */
  constructor(address) {
    this.address = address;
    for (const code of ["source", "instructions"]) part(`show-${code}`).onclick = () => address.set({ code });
    this.copies.onchange = () => address.set({ copy: this.copies.value });
  }

  /** @param {Scene} scene @param {Code} code @param {FunctionRow | undefined} figures */
  async draw(scene, code, figures) {
    const { state, measure, range, tasks, profile } = scene;
    const copy = state.code === "instructions" ? Math.max(0, parseInt(state.copy) || 0) : null;
    const sides = await scene.memory.of("code", [code, measure, state.range, tasks, copy], () =>
      scene.source.code({ code, measure, range, threads: tasks.shownThreads, copy }),
    );
    const rows = scene.memory.of("code rows", [sides], () => (copy === null ? sourceRows : instructionRows)(sides));
    const { copies = [] } = sides[0];
    part("show-source").ariaPressed = `${copy === null}`;
    part("show-instructions").ariaPressed = `${copy !== null}`;
    /** @type {[string, string][]} */
    const options = copies.map((each, i) => [
      `${i}`,
      `${profile.names.short(each).leaf} (${amountText(each.total, measure.unit)})`,
    ]);
    showOptions(this.copies, options, `${copy}`);
    const problems = new Map(sides.flatMap((side) => side.problems).map((problem) => [problem.what, problem]));
    part("code-problems").replaceChildren(...[...problems.values()].slice(0, 3).map(problemItem));

    const whole = {
      self: rows.reduce((sum, row) => sum + (row.now?.self ?? 0), 0),
      total: (copy === null ? figures?.total.now : copies[Math.min(copy, copies.length - 1)]?.total) ?? 0,
    };
    this.show(scene, rows, whole, `${code.key} ${copy}`);
  }

  /** @param {Scene} scene @param {CodeRow[]} rows @param {Cost} whole What shares are of. @param {string} key */
  show(scene, rows, whole, key) {
    const { list } = this;
    const heat = (/** @type {number} */ i) => {
      const { now, before } = rows[i];
      return Math.abs((now?.total ?? 0) - (before?.total ?? 0));
    };
    const isCode = (/** @type {number} */ i) => rows[i].kind !== "call" && rows[i].kind !== "inlined";
    const hottest = [...rows.keys()].filter((i) => heat(i) > 0 && isCode(i)).sort((a, b) => heat(b) - heat(a));
    const isNew = this.shownKey !== key;
    this.shownKey = key;
    list.show(
      {
        columns: [
          ...figureColumns(scene, "Self"),
          ...figureColumns(scene, "Total").map((column) => ({
            ...column,
            isMinor: column.isMinor && !scene.profile.isComparison,
          })),
          { title: "", width: "46px" },
          { title: "Shares are of this function", width: "1fr" },
        ].map((column, i, all) =>
          i === all.length - 1 && scene.profile.isComparison ? { ...column, title: "" } : column,
        ),
        count: rows.length,
        cursor: isNew ? (hottest[0] ?? 0) : Math.min(list.rows.cursor, rows.length - 1),
        cells: (index, row) => this.cells(scene, rows, index, row, whole),
        open: (index) => {
          const { jump, callee = rows[index + 1]?.kind === "instruction" ? undefined : rows[index + 1]?.callee } =
            rows[index];
          const code = callee && scene.profile.findFunction(callee);
          if (jump !== undefined) list.move(jump);
          else if (code) this.address.set({ function: code.key, copy: "0" });
        },
        press: (pressed, index) => {
          if (pressed !== "n" && pressed !== "N") return false;
          list.move(hottest.at((hottest.indexOf(index) + (pressed === "n" ? 1 : -1)) % hottest.length) ?? index);
          return true;
        },
      },
      isNew,
    );
  }

  /** @param {Scene} scene @param {CodeRow[]} rows @param {number} index @param {HTMLElement} row @param {Cost} whole */
  cells(scene, rows, index, row, whole) {
    const { kind, text, place = "", depth = 0, now, before, callee, jump, isTarget } = rows[index];
    const figures = /** @type {const} */ (["self", "total"]).flatMap((figure) =>
      CodePanel.figureCells(scene, now?.[figure] ?? 0, before?.[figure] ?? 0, whole[figure]),
    );
    row.classList.add(kind);
    row.classList.toggle("landing", rows[this.list.rows.cursor]?.jump === index);
    const isCall = kind === "call" || kind === "inlined";
    const { scope, leaf } = isCall ? scene.profile.names.short({ name: text }) : { scope: "", leaf: text };
    const arrow = jump !== undefined ? (jump > index ? "↓" : "↑") : callee ? "→" : isTarget ? "▸" : "";
    const cell = make("span", "text", kind === "instruction" ? make("span", "arrow", arrow) : "", " ".repeat(depth));
    cell.append(isCall ? `↳ ${kind === "call" ? "calls" : "inlines"} ` : "", scope + leaf);
    cell.title = text.trim();
    return [...figures, make("span", "number place", place), cell];
  }

  /** @param {Scene} scene @param {number} now @param {number} old @param {number} whole */
  static figureCells(scene, now, old, whole) {
    if (!scene.profile.isComparison) return [amountCell(scene, now), shareCell(now / whole)];
    const { selection } = scene;
    const before = old * selection.baselineScale;
    const samples = (now * selection.whole.samples) / selection.whole.now;
    const samplesBefore = (before * selection.whole.samplesBefore) / selection.whole.before;
    const isNoise = selection.isNoise({ now, before, samples, samplesBefore, waiting: 0 });
    return [amountCell(scene, before), amountCell(scene, now), changeCell(scene, now - before, isNoise)];
  }
}
