// A table that is one stop for Tab, has a cursor, and makes only the rows that are in sight.
import { make } from "./elements.js";

/**
 * @import {Column} from "./cells.js"
 * @typedef {object} Rows
 * @property {Column[]} columns
 * @property {number} count
 * @property {(index: number, row: HTMLElement, first: number) => HTMLElement[]} cells `first` is the first row that is made.
 * @property {number} cursor Or -1.
 * @property {string} [empty] What to say if there are none.
 * @property {string} [sortedBy]
 * @property {(sort: string) => void} [sort]
 * @property {(index: number) => void} [moved]
 * @property {(index: number) => void} [open] For Enter and a double click.
 * @property {(index: number, event: MouseEvent) => void} [click] After the cursor has moved there.
 * @property {(key: string, index: number, event: KeyboardEvent) => boolean} [press] Returns whether it used the key.
 * @property {(first: number, end: number) => void} [made]
 */

export class RowList {
  head = make("div", "row head");
  body = make("div", "rows");
  /** @type {Rows} */
  rows = { columns: [], count: 0, cells: () => [], cursor: -1 };
  /** @type {Column[]} */
  shownColumns = [];

  /** @param {HTMLElement} element */
  constructor(element, rowHeight = 22) {
    this.element = element;
    this.rowHeight = rowHeight;
    element.classList.add("list");
    element.role ??= "grid";
    element.tabIndex = 0;
    element.style.setProperty("--row-height", `${rowHeight}px`);
    element.append(this.head, this.body);
    this.head.role = "row";
    this.body.role = "rowgroup";
    element.addEventListener("scroll", () => this.fill());
    element.addEventListener("keydown", (event) => {
      if (!event.ctrlKey && !event.metaKey && !event.altKey && this.press(event)) event.preventDefault();
    });
    // The rows are made anew at the first click, so a second one finds another element under the pointer.
    this.body.addEventListener("mousedown", (event) => {
      const index = this.indexAt(event);
      if (event.button !== 0 || index >= this.rows.count) return;
      event.preventDefault();
      element.focus({ preventScroll: true });
      if (event.detail === 2 && this.rows.open) return this.rows.open(index);
      this.move(index);
      this.rows.click?.(index, event);
    });
  }

  /** @param {MouseEvent} event */
  indexAt(event) {
    return Math.max(0, Math.floor((event.clientY - this.body.getBoundingClientRect().top) / this.rowHeight));
  }

  /** @param {Rows} rows */
  show(rows, isNew = false) {
    const hasMoved = isNew || rows.cursor !== this.rows.cursor;
    const isNarrow = this.element.clientWidth < 90 * rows.columns.length + 130;
    this.rows = rows;
    this.shownColumns = rows.columns.filter(({ isMinor }) => !(isMinor && isNarrow));
    this.element.style.setProperty("--columns", this.shownColumns.map(({ width }) => width).join(" "));
    this.element.ariaRowCount = `${rows.count + 1}`;
    this.head.hidden = rows.columns.every(({ title }) => !title);
    this.head.replaceChildren(...this.shownColumns.map((column) => this.heading(column)));
    this.body.style.height = `${rows.count * this.rowHeight}px`;
    this.body.dataset.empty = rows.empty ?? "";
    if (isNew) this.element.scrollTop = Math.max(0, rows.cursor * this.rowHeight - this.element.clientHeight / 2);
    if (hasMoved) this.reveal();
    this.fill();
  }

  /** @param {Column} column */
  heading({ title, isNumber, sort }) {
    const cell = make("span", isNumber ? "number" : "", title);
    cell.role = "columnheader";
    if (!sort) return cell;
    cell.ariaSort = sort === this.rows.sortedBy ? "descending" : "none";
    cell.title = "Rank by this (s)";
    cell.onclick = () => this.rows.sort?.(sort);
    return cell;
  }

  reveal() {
    const { element, rowHeight } = this;
    const top = this.rows.cursor * rowHeight;
    const room = element.clientHeight - this.head.offsetHeight - rowHeight;
    if (top >= 0) element.scrollTop = Math.min(top, Math.max(element.scrollTop, top - room));
  }

  fill() {
    const { element, rowHeight, rows } = this;
    const first = Math.max(0, Math.floor(element.scrollTop / rowHeight) - 2);
    const end = Math.min(rows.count, first + Math.ceil(element.clientHeight / rowHeight) + 4);
    const made = [];
    for (let index = first; index < end; index++) {
      const row = make("div", "row");
      const cells = rows.cells(index, row, first).filter((_, i) => this.shownColumns.includes(rows.columns[i]));
      for (const cell of cells) cell.role = "gridcell";
      row.append(...cells);
      Object.assign(row, { role: "row", id: `${element.id}-${index}`, ariaRowIndex: `${index + 2}` });
      row.ariaSelected = `${index === rows.cursor}`;
      row.style.top = `${index * rowHeight}px`;
      made.push(row);
    }
    this.body.replaceChildren(...made);
    element.setAttribute("aria-activedescendant", rows.cursor < 0 ? "" : `${element.id}-${rows.cursor}`);
    rows.made?.(first, end);
  }

  /** @param {number} index */
  move(index) {
    if (this.rows.count === 0) return;
    this.rows.cursor = Math.max(0, Math.min(index, this.rows.count - 1));
    this.reveal();
    this.fill();
    this.rows.moved?.(this.rows.cursor);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { cursor, count, open, press } = this.rows;
    const page = Math.floor(this.element.clientHeight / this.rowHeight) - 2;
    /** @type {Record<string, number | undefined>} */
    const steps = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -count, End: count };
    const step = steps[event.key];
    if (count === 0) return false;
    if (step !== undefined) this.move(cursor + step);
    else if (event.key === "Enter" && open) open(Math.max(cursor, 0));
    else return press?.(event.key, Math.max(cursor, 0), event) ?? false;
    return true;
  }
}
