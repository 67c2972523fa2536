// What lies around the graph: the timeline, the top functions and the threads.
"use strict";
/* global make, percent, amountText */
/* exported Timeline, ThreadList, drawFunctions */

/** @template {HTMLElement} T @param {string} id @param {new () => T} type */
function typedPart(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page lacks ${id}`);
  return element;
}

/** @param {string} id */
function part(id) {
  return typedPart(id, HTMLElement);
}

class Timeline {
  /** @type {[number, number] | null} The first and last slice. */
  range = null;
  element = part("timeline");
  hint = "";

  /** @param {Packed["timeline"]} facts @param {() => void} changed */
  constructor(facts, changed) {
    this.facts = facts;
    this.changed = changed;
    this.bars = Array.from({ length: facts.slices }, () => make("div"));
    this.element.append(...this.bars);
    part("time").hidden = facts.slices < 2;
    part("length").textContent = amountText(facts.length, "nanoseconds");
    part("whole-time").onclick = () => this.choose(null);
    this.element.onpointerdown = (event) => this.drag(event);
    this.element.onkeydown = (event) => this.press(event);
  }

  /** @param {PointerEvent} start */
  drag(start) {
    const { left, width } = this.element.getBoundingClientRect();
    const sliceAt = (/** @type {PointerEvent} */ event) =>
      this.clamp(Math.floor(((event.clientX - left) / width) * this.bars.length));
    this.element.setPointerCapture(start.pointerId);
    const follow = (/** @type {PointerEvent} */ event) => {
      this.range = [Math.min(sliceAt(start), sliceAt(event)), Math.max(sliceAt(start), sliceAt(event))];
      this.drawRange();
    };
    this.element.onpointermove = follow;
    this.element.onpointerup = (event) => {
      this.element.onpointermove = this.element.onpointerup = null;
      follow(event);
      this.choose(Math.abs(event.clientX - start.clientX) < 3 ? null : this.range);
    };
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const step = event.key === "ArrowRight" ? 1 : event.key === "ArrowLeft" ? -1 : 0;
    if (!step && event.key !== "Escape") return;
    event.preventDefault();
    if (!step) return this.choose(null);
    if (!this.range) return this.choose([0, Math.floor(this.bars.length / 10)]);
    const [first, last] = this.range;
    if (event.shiftKey) this.choose([first, Math.max(first, this.clamp(last + step))]);
    else if (first + step >= 0 && last + step < this.bars.length) this.choose([first + step, last + step]);
  }

  /** @param {number} slice */
  clamp(slice) {
    return Math.max(0, Math.min(slice, this.bars.length - 1));
  }

  /** @param {[number, number] | null} range */
  choose(range) {
    this.range = range;
    this.changed();
  }

  /** For the heap, the bars are what all threads held. @param {StackSelection} selection */
  draw({ running: sampled, waiting, choices, profile }) {
    const isHeap = choices.measure.unit === "bytes";
    const running = isHeap ? Float64Array.from(profile.facts.heapLevels) : sampled;
    const most = Math.max(...running.map((amount, slice) => amount + waiting[slice]));
    this.hint = isHeap
      ? `The heap over time, up to ${amountText(most, "bytes")}. Drag to see what was allocated in a range`
      : "Drag to select a range";
    this.bars.forEach((bar, slice) => {
      bar.title = isHeap ? amountText(running[slice], "bytes") : "";
      bar.style.cssText = `--running:${percent(running[slice] / most)};--busy:${percent((running[slice] + waiting[slice]) / most)}`;
    });
    this.drawRange();
  }

  drawRange() {
    const { range, facts } = this;
    const time = (/** @type {number} */ slice) =>
      amountText(Math.max(0, Math.min(slice * facts.sliceLength - facts.lead, facts.length)), "nanoseconds");
    this.bars.forEach((bar, slice) =>
      bar.classList.toggle("outside", range !== null && (slice < range[0] || slice > range[1])),
    );
    part("range").textContent = range ? `${time(range[0])} to ${time(range[1] + 1)}` : this.hint;
    part("whole-time").hidden = !range;
  }
}

class ThreadList {
  static mostRows = 300;
  filter = typedPart("thread-filter", HTMLInputElement);
  hideIdle = typedPart("hide-idle", HTMLInputElement);

  /** @param {Thread[]} threads @param {() => void} changed */
  constructor(threads, changed) {
    this.threads = threads;
    this.changed = changed;
    this.ticked = threads.map(() => true);
    const tickAll = (/** @type {boolean} */ ticked) => () => {
      this.ticked.fill(ticked);
      changed();
    };
    part("all-threads").onclick = tickAll(true);
    part("no-threads").onclick = tickAll(false);
    this.filter.oninput = changed;
    part("thread-panel").hidden = !threads.some((thread) => thread.name);
  }

  /** @param {Thread} thread */
  static about({ pid, tid, commandLine }) {
    return `${tid ? `${pid}/${tid}` : ""}  ${commandLine}`;
  }

  listed() {
    const text = this.filter.value.trim().toLowerCase();
    return this.threads.map(
      (thread) =>
        !(this.hideIdle.checked && thread.hardlyRan) &&
        `${thread.name} ${ThreadList.about(thread)}`.toLowerCase().includes(text),
    );
  }

  shown() {
    return this.listed().map((listed, i) => listed && this.ticked[i]);
  }

  /** @param {StackSelection} selection */
  draw({ byThread }) {
    const total = byThread.reduce((sum, amount) => sum + amount, 0);
    const order = this.listed()
      .flatMap((listed, i) => (listed ? [i] : []))
      .sort((a, b) => byThread[b] - byThread[a]);
    const rows = order.slice(0, ThreadList.mostRows).map((i) => {
      const box = make("input");
      Object.assign(box, { type: "checkbox", id: `thread-${i}`, checked: this.ticked[i] });
      box.onchange = () => {
        this.ticked[i] = box.checked;
        this.changed();
        part(box.id).focus();
      };
      const row = make("label");
      row.title = this.threads[i].commandLine;
      row.append(
        box,
        this.threads[i].name,
        make("span", "about", ThreadList.about(this.threads[i])),
        percent(byThread[i] / total),
      );
      return row;
    });
    const more = order.length - rows.length;
    part("threads").replaceChildren(...rows, more ? `and ${more} more, which the filter finds` : "");
  }
}

/**
 * @param {StackSelection} selection @param {ReturnType<StackSelection["functions"]>} functions
 * @param {"self" | "total"} column The one to sort by. @param {(name: string) => void} choose
 */
function drawFunctions(selection, functions, column, choose) {
  const { frames, isComparison } = selection.profile;
  const size = (/** @type {Amounts} */ amounts) =>
    isComparison ? Math.abs(amounts.now - amounts.before) : amounts.now;
  const cell = (/** @type {Amounts} */ amounts) => {
    if (!isComparison) return make("td", "", percent(amounts.now / selection.root.now));
    const change = `${amounts.now > amounts.before ? "+" : ""}${percent((amounts.now - amounts.before) / (selection.root.before || selection.root.now))}`;
    return selection.isNoise(amounts) ? make("td", "noise", `~${change}`) : make("td", "", change);
  };
  const top = functions
    .sort((a, b) => size(b[column]) - size(a[column]) || size(b.total) - size(a.total) || a.frame - b.frame)
    .slice(0, 100);
  const rows = top.map((row) => {
    const { name, binary } = frames[row.frame];
    const button = make("button", "", name);
    button.title = `${name}\n${binary}`;
    button.style.setProperty("--fill", `var(--${selection.colour(row.frame, row[column])})`);
    button.onclick = () => choose(name);
    const line = make("tr");
    line.append(cell(row.self), cell(row.total), make("td"));
    line.lastChild?.appendChild(button);
    return line;
  });
  part("functions").replaceChildren(...rows);
  for (const name of ["self", "total"]) part(`by-${name}`).ariaPressed = `${name === column}`;
}
