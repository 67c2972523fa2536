// The functions of the selection, ranked. The summary, the comparison and the side panel each have one.
import { amountCell, figureCells, figureColumns, nameCell, shareCell } from "../widgets/cells.js";
import { make } from "../widgets/elements.js";
import { RowList } from "../widgets/row_list.js";

/**
 * @import {Amounts} from "../model/amounts.js"
 * @import {FunctionRow} from "../model/selection.js"
 * @import {Scene} from "../scene.js"
 * @import {Address} from "../state.js"
 */

/** Those that the search finds, if there is one. A comparison goes by the size of the change. @param {Scene} scene */
export function rankFunctions({ selection, search, isSearching, state: { sort }, memory, profile }) {
  return memory.of("ranking", [selection, search, sort], () => {
    const size = (/** @type {Amounts} */ { now, before }) => (profile.isComparison ? Math.abs(now - before) : now);
    const rank = (/** @type {FunctionRow} */ { self, total }) =>
      sort === "total" ? size(total) : sort === "waiting" ? self.waiting : size(self);
    return selection
      .functions()
      .filter(({ code }) => !isSearching || search.marked[code.frames[0]])
      .sort((a, b) => rank(b) - rank(a) || size(b.self) - size(a.self) || size(b.total) - size(a.total));
  });
}

/** @param {Scene} scene */
export function rankings({ selection, profile }) {
  return selection.whole.waiting > 0 && !profile.isComparison ? ["self", "total", "waiting"] : ["self", "total"];
}

export class FunctionTable {
  /** @param {HTMLElement} element @param {Address} address */
  constructor(element, address) {
    this.list = new RowList(element);
    this.address = address;
  }

  /** @param {Scene} scene */
  draw(scene) {
    const { address } = this;
    const { profile, selection } = scene;
    const rows = rankFunctions(scene);
    const hasWaits = rankings(scene).includes("waiting");
    this.list.show({
      columns: [
        ...figureColumns(scene, "Self", "self"),
        ...figureColumns(scene, "Total", "total"),
        ...(hasWaits ? figureColumns(scene, "Waiting", "waiting") : []),
        { title: "Function", width: "1fr" },
        { title: "Binary", width: "150px", isMinor: true },
      ],
      count: rows.length,
      cursor: rows.findIndex(({ code }) => code === scene.chosen),
      empty: scene.isSearching ? "No function here matches the search." : "There are no samples to show.",
      sortedBy: scene.state.sort,
      sort: (sort) => address.set({ sort }),
      moved: (index) => address.set({ function: rows[index].code.key }, "cursor"),
      open: (index) => address.set({ function: rows[index].code.key, view: "function", copy: "0" }),
      cells: (index) => {
        const { code, self, total } = rows[index];
        return [
          ...figureCells(scene, self),
          ...figureCells(scene, total),
          ...(hasWaits ? [amountCell(scene, self.waiting), shareCell(self.waiting / selection.whole.now)] : []),
          nameCell(scene, profile.frames[code.frames[0]], scene.state.sort === "total" ? total : self),
          make("span", "about", code.binary),
        ];
      },
    });
  }
}
