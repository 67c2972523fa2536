// Wires the controls to the views.
"use strict";
/* global Profile, StackSelection, Graph, Timeline, ThreadList, drawFunctions, typedPart, part, make, percent, amountText */

class App {
  profile = new Profile(JSON.parse(part("profile").textContent ?? ""));
  search = typedPart("search", HTMLInputElement);
  measure = typedPart("measure", HTMLSelectElement);
  roots = typedPart("roots", HTMLSelectElement);
  oldWidths = typedPart("old-widths", HTMLInputElement);
  normalize = typedPart("normalize", HTMLInputElement);
  timeline = new Timeline(this.profile.facts.timeline, () => this.update());
  threads = new ThreadList(this.profile.facts.threads, () => this.update());
  inverted = false;
  /** @type {"self" | "total"} */
  column = "self";
  /** @type {string | null} A function chosen in the table, which matches only itself. */
  chosenName = null;

  constructor() {
    this.prepareControls();
    this.selection = this.select();
    this.functions = this.selection.functions();
    this.graph = new Graph(part("graph"), this.selection, (box) => this.describe(box));
    this.listen();
    this.draw();
    part("graph").focus();
  }

  prepareControls() {
    const { facts, frames, isComparison } = this.profile;
    const idle = facts.threads.filter((thread) => thread.hardlyRan).length;
    part("title").textContent = part("title").title = facts.title;
    part("caveats").append(...facts.caveats.map((text) => make("li", "", text)));
    part("idle-text").textContent = `Hide ${idle} ${idle === 1 ? "thread" : "threads"} that hardly ran`;
    this.measure.append(...facts.measures.map(({ name }) => new Option(name)));
    this.measure.selectedIndex = facts.start.measure;
    this.roots.value = facts.start.roots;
    this.threads.hideIdle.checked = facts.start.hidesIdle;
    const offer = (/** @type {HTMLElement} */ control, /** @type {boolean} */ isOfUse) =>
      control.parentElement?.toggleAttribute("hidden", !isOfUse);
    offer(this.measure, facts.measures.length > 1);
    offer(
      this.roots,
      facts.threads.some((thread) => thread.name),
    );
    offer(this.threads.hideIdle, idle > 0);
    offer(this.oldWidths, isComparison);
    offer(this.normalize, isComparison);

    const present = new Set(frames.map((frame) => (frame.isInlined ? "inlined" : frame.kind)));
    const keys = isComparison
      ? [
          ["grew-2", "grew"],
          ["shrank-2", "shrank"],
          ["same", "within noise"],
        ]
      : [
          ["user-1", "user"],
          ["inlined", "inlined"],
          ["kernel", "kernel"],
          ["generated", "JIT"],
          ["waiting", "waiting"],
        ].filter(([colour]) => present.has(colour.split("-")[0]));
    for (const [colour, text] of keys)
      part("legend")
        .appendChild(make("li", "", text))
        .style.setProperty("--fill", `var(--${colour})`);
  }

  listen() {
    for (const control of [this.measure, this.roots, this.oldWidths, this.normalize, this.threads.hideIdle])
      control.onchange = () => this.update();
    this.search.oninput = () => this.searchFor(null);
    part("invert").onclick = () => {
      this.inverted = !this.inverted;
      part("invert").ariaPressed = `${this.inverted}`;
      this.update();
    };
    part("reset").onclick = () => this.graph.zoom(this.selection.root);
    part("help").onclick = () => typedPart("keys", HTMLDialogElement).showModal();
    part("theme").onclick = () => {
      const { dataset } = document.documentElement;
      const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
      dataset.theme = isDark ? "light" : "dark";
    };
    for (const column of /** @type {const} */ (["self", "total"])) {
      part(`by-${column}`).onclick = () => {
        this.column = column;
        this.searchFor(this.chosenName);
      };
    }
    addEventListener("resize", () => this.graph.draw());
    addEventListener("keydown", (event) => {
      if (!event.defaultPrevented && !event.ctrlKey && !event.metaKey && !event.altKey && this.press(event))
        event.preventDefault();
    });
  }

  /** Returns whether the key was used. @param {KeyboardEvent} event */
  press({ key, target }) {
    if (typedPart("keys", HTMLDialogElement).open || target instanceof HTMLSelectElement) return false;
    if (target instanceof HTMLInputElement && target.type === "search") {
      if (key !== "Escape" && key !== "Enter") return false;
      if (key === "Escape") {
        target.value = "";
        target.dispatchEvent(new Event("input"));
      }
      part("graph").focus();
      return true;
    }
    /** @type {Record<string, string | undefined>} */
    const buttons = { i: "invert", t: "theme", "?": "help", 0: "reset", Escape: "reset" };
    const button = buttons[key];
    if (button) part(button).click();
    else if (key === "/") this.search.select();
    else return (target === part("graph") || target === document.body) && this.graph.press(key);
    if (key === "/") this.search.focus();
    return true;
  }

  select() {
    return new StackSelection(this.profile, {
      measure: this.profile.facts.measures[this.measure.selectedIndex],
      roots: this.roots.value,
      shownThreads: this.threads.shown(),
      range: this.timeline.range,
      inverted: this.inverted,
      oldWidths: this.oldWidths.checked,
      normalize: this.normalize.checked,
    });
  }

  update() {
    this.selection = this.select();
    this.functions = this.selection.functions();
    this.draw();
  }

  draw() {
    const { host, wallTime } = this.profile.facts;
    const { root, choices } = this.selection;
    const { name, unit } = choices.measure;
    const facts = [
      `${amountText(root.now, unit)} ${unit === "count" ? "" : "of "}${name}`,
      this.profile.isComparison && `${amountText(root.before, unit)} before`,
      name !== "samples" && `${amountText(root.samples, "count")} ${unit === "bytes" ? "allocations" : "samples"}`,
      host,
      wallTime && new Date(wallTime).toLocaleString(),
    ];
    part("summary").textContent = facts.filter(Boolean).join("  ·  ");
    this.timeline.draw(this.selection);
    this.threads.draw(this.selection);
    this.graph.show(this.selection);
    this.searchFor(this.chosenName);
  }

  /**
   * Typed text is taken as it stands if any name holds it, as "operator[]" needs, and otherwise as a pattern.
   * @param {string | null} chosenName
   */
  findMatches(chosenName) {
    const { frames } = this.profile;
    if (chosenName !== null) return frames.map(({ name }) => name === chosenName);
    const text = this.search.value.trim();
    const plain = frames.map(({ name }) => name.toLowerCase().includes(text.toLowerCase()));
    try {
      const pattern = new RegExp(text, "i");
      return plain.includes(true) ? plain : frames.map(({ name }) => pattern.test(name));
    } catch {
      return plain;
    }
  }

  /** @param {string | null} chosenName */
  searchFor(chosenName) {
    this.chosenName = chosenName;
    const isSearching = this.search.value.trim() !== "";
    const matches = isSearching ? this.findMatches(chosenName) : [];
    matches[this.selection.root.frame] = false;
    this.graph.mark(matches);
    part("matched").textContent = isSearching ? `${percent(this.selection.matchedShare(matches))} matched` : "";
    if (chosenName !== null && document.activeElement?.closest("tbody")) return; // The table keeps its focus.
    const listed =
      isSearching && chosenName === null ? this.functions.filter((row) => matches[row.frame]) : this.functions;
    drawFunctions(this.selection, listed, this.column, (name) => {
      this.search.value = name;
      this.searchFor(name);
    });
  }

  /** @param {Box} box */
  describe(box) {
    const { selection } = this;
    const { unit, name: measure } = selection.choices.measure;
    const { name, binary, kind, isInlined } = this.profile.frames[box.frame];
    const amount = (/** @type {number} */ number) => amountText(number, unit) + (unit === "count" ? ` ${measure}` : "");
    const own = box.stacks.reduce(
      (sum, stack) => sum + (selection.selfNode(stack.node) === box.node ? stack.now : 0),
      0,
    );
    const change = box.before ? `${box.now > box.before ? "+" : ""}${percent(box.now / box.before - 1)}` : "new";
    const facts = [
      `${percent(selection.width(box) / selection.width(selection.root))} of all`,
      amount(box.now),
      unit === "bytes" && `${amountText(box.samples, "count")} allocations`,
      this.profile.isComparison &&
        `before ${amount(box.before)} (${change}${selection.isNoise(box) ? ", within noise" : ""})`,
      !this.inverted && !this.profile.isComparison && !isInlined && `self ${amount(own)}`,
      box.waiting && `waiting ${amount(box.waiting)}`,
      binary,
      kind === "kernel" && "kernel",
      kind === "generated" && "JIT",
      isInlined && "inlined",
    ];
    part("detail-name").textContent = name;
    part("detail").textContent = facts.filter(Boolean).join("  ·  ");
    typedPart("reset", HTMLButtonElement).disabled = this.graph.zoomed === selection.root;
  }
}

new App();
