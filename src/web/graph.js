// Draws the graph, and moves through it. Names only ever go into the page as text.
"use strict";
/* exported Graph, make, percent, amountText */

/** @template {keyof HTMLElementTagNameMap} Tag @param {Tag} tag */
function make(tag, className = "", text = "") {
  const element = document.createElement(tag);
  if (className) element.className = className;
  if (text) element.textContent = text;
  return element;
}

/** @param {number} share */
function percent(share) {
  return `${(100 * (share || 0)).toFixed(2)}%`;
}

/** @param {number} amount @param {Unit} unit */
function amountText(amount, unit) {
  if (unit === "count") return amount.toLocaleString("en", { maximumFractionDigits: 3 });
  const [step, names] = unit === "bytes" ? [1024, ["KB", "MB", "GB"]] : [1000, ["µs", "ms", "s"]];
  const size = Math.abs(amount);
  const power = size >= step ** 3 ? 3 : size >= step ** 2 ? 2 : 1;
  return `${(amount / step ** power).toFixed(2)} ${names[power - 1]}`;
}

class Graph {
  static rowHeight = 20;
  static leastWidth = 3;
  static leastLabelWidth = 24;

  /** @type {Map<Box, HTMLElement>} */
  drawn = new Map();
  /** @type {WeakMap<EventTarget, Box>} */
  boxes = new WeakMap();
  /** @type {boolean[]} By frame. */
  matches = [];

  /** @param {HTMLElement} element @param {StackSelection} selection @param {(box: Box) => void} describe */
  constructor(element, selection, describe) {
    this.element = element;
    this.selection = selection;
    this.describe = describe;
    this.zoomed = this.current = selection.root;
    element.addEventListener("click", (event) => {
      const box = event.target && this.boxes.get(event.target);
      if (box) this.zoom(box);
    });
    element.addEventListener("mouseover", (event) =>
      describe((event.target && this.boxes.get(event.target)) ?? this.current),
    );
    element.addEventListener("mouseleave", () => describe(this.current));
  }

  /** Stays zoomed to the same frames, as far as they are still there. @param {StackSelection} selection */
  show(selection) {
    const path =
      selection.choices.inverted === this.selection.choices.inverted ? Graph.pathTo(this.zoomed).slice(1) : [];
    this.selection = selection;
    let box = selection.root;
    for (const { frame } of path) {
      const child = selection.childrenOf(box).find((candidate) => candidate.frame === frame);
      if (!child) break;
      box = child;
    }
    this.zoom(box);
  }

  /** From the root. @param {Box} box */
  static pathTo(box) {
    const path = [box];
    for (let above = box.parent; above; above = above.parent) path.push(above);
    return path.reverse();
  }

  /** @param {Box} box */
  zoom(box) {
    this.zoomed = this.current = box;
    this.draw();
    this.moveTo(box);
  }

  draw() {
    const { selection } = this;
    const elements = document.createDocumentFragment();
    const whole = this.element.clientWidth;
    const path = Graph.pathTo(this.zoomed);
    const scale = whole / selection.width(this.zoomed);
    /** @param {HTMLElement} element @param {number} depth @param {number} left @param {number} width */
    const place = (element, depth, left, width) => {
      element.style.cssText += `top:${depth * Graph.rowHeight}px;left:${Math.round(left)}px;width:${Math.round(left + width) - Math.round(left)}px`;
      elements.append(element);
    };
    this.drawn.clear();
    path.slice(0, -1).forEach((box, depth) => place(this.makeFrame(box, depth, whole, " above"), depth, 0, whole));
    const pending = Number.isFinite(scale) ? [{ box: this.zoomed, depth: path.length - 1, left: 0 }] : [];
    for (const { box, depth, left } of pending) {
      const width = selection.width(box) * scale;
      place(this.makeFrame(box, depth, width, ""), depth, left, width);
      let next = left;
      let slivers = 0;
      for (const child of selection.childrenOf(box)) {
        const childWidth = selection.width(child) * scale;
        if (childWidth < Graph.leastWidth) {
          slivers += childWidth;
        } else {
          pending.push({ box: child, depth: depth + 1, left: next });
          next += childWidth;
        }
      }
      // Left blank, they would look like time in the caller itself.
      if (slivers >= Graph.leastWidth) place(make("div", "slivers"), depth + 1, next, slivers);
    }
    this.element.replaceChildren(elements);
    this.mark(this.matches);
  }

  /** @param {Box} box @param {number} depth @param {number} width @param {string} moreClasses */
  makeFrame(box, depth, width, moreClasses) {
    const { name, kind, isInlined } = this.selection.profile.frames[box.frame];
    const waits = box.waiting > 0 && kind !== "waiting" && !this.selection.profile.isComparison;
    const classes = `frame ${kind}${isInlined ? " inlined" : ""}${waits ? " waits" : ""}${moreClasses}`;
    const element = make("div", classes, width >= Graph.leastLabelWidth ? name.slice(0, width / 4) : "");
    element.style.cssText = `--fill:var(--${this.selection.colour(box.frame, box)});--part:${percent(box.waiting / box.now)};`;
    element.id = `frame-${this.drawn.size}`;
    element.title = name;
    element.role = "treeitem";
    element.ariaLevel = `${depth + 1}`;
    this.drawn.set(box, element);
    this.boxes.set(element, box);
    return element;
  }

  /** @param {boolean[]} matches By frame. */
  mark(matches) {
    this.matches = matches;
    for (const [box, element] of this.drawn) element.classList.toggle("match", matches[box.frame] === true);
  }

  /** @param {Box} box */
  moveTo(box) {
    this.drawn.get(this.current)?.classList.remove("current");
    this.current = box;
    const element = this.drawn.get(box);
    element?.classList.add("current");
    element?.scrollIntoView({ block: "nearest" });
    this.element.setAttribute("aria-activedescendant", element?.id ?? "");
    this.describe(box);
  }

  /** Returns whether the key means anything here. @param {string} key */
  press(key) {
    const { current, selection } = this;
    const siblings = current.parent ? selection.childrenOf(current.parent) : [];
    /** @type {Record<string, () => Box | null | undefined>} */
    const moves = {
      ArrowUp: () => current.parent,
      ArrowDown: () =>
        Graph.pathTo(this.zoomed).find((box) => box.parent === current) ?? selection.childrenOf(current)[0],
      ArrowLeft: () => siblings[siblings.indexOf(current) - 1],
      ArrowRight: () => siblings[siblings.indexOf(current) + 1],
    };
    if (key === "Enter") {
      this.zoom(current);
    } else if (key === "Backspace") {
      this.zoom(this.zoomed.parent ?? this.zoomed);
    } else if (key in moves) {
      const box = moves[key]();
      if (box && this.drawn.has(box)) this.moveTo(box);
      else if (box) this.zoom(box);
    } else {
      return false;
    }
    return true;
  }
}
