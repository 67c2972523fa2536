// All that the user has chosen. It lives in the page's address, so reload, Back, Forward and links need nothing more.

const blankState = {
  view: "flame",
  measure: "",
  roots: "",
  range: "", // FROM,TO in nanoseconds, as is the next.
  window: "", // What the timeline is zoomed to.
  threads: "",
  filter: "", // Of threads.
  idle: "", // "hide" or "show".
  search: "",
  function: "",
  focus: "",
  libraries: "", // Those that are collapsed, with slashes between.
  zoom: "", // The address of a Box, as is the next.
  cursor: "",
  toggled: "", // The rows of the call tree that were opened or closed.
  sort: "self",
  code: "source",
  copy: "0",
  theme: "",
  inverted: false,
  recursion: false,
  oldWidths: false,
  normalize: false,
  paused: false,
};

/** @typedef {typeof blankState} State */

export class Address {
  /** The latest gesture, whose further steps make no new entries in the history. */
  gesture = "";
  pendingWrite = 0;

  /** @param {() => void} changed */
  constructor(changed) {
    this.changed = changed;
    this.state = Address.read();
    addEventListener("popstate", () => {
      clearTimeout(this.pendingWrite);
      [this.gesture, this.pendingWrite, this.state] = ["", 0, Address.read()];
      changed();
    });
  }

  static read() {
    const given = new URLSearchParams(location.hash.slice(1));
    const entries = Object.entries(blankState).map(([key, blank]) => [
      key,
      typeof blank === "boolean" ? given.has(key) : (given.get(key) ?? blank),
    ]);
    return /** @type {State} */ (Object.fromEntries(entries));
  }

  text() {
    const chosen = Object.entries(this.state).filter(
      ([key, value]) => value !== blankState[/** @type {keyof State} */ (key)],
    );
    return `#${new URLSearchParams(chosen.map(([key, value]) => [key, value === true ? "1" : `${value}`]))}`;
  }

  write() {
    clearTimeout(this.pendingWrite);
    this.pendingWrite = 0;
    history.replaceState(null, "", this.text());
  }

  /** @param {Partial<State>} changes @param {string} gesture Such as typing, or moving a cursor. */
  set(changes, gesture = "") {
    if (Object.entries(changes).every(([key, value]) => value === this.state[/** @type {keyof State} */ (key)])) return;
    if (gesture && gesture === this.gesture) return this.amend(changes);
    if (this.pendingWrite) this.write();
    this.gesture = gesture;
    this.state = { ...this.state, ...changes };
    history.pushState(null, "", this.text());
    this.changed();
  }

  /** Browsers limit how often the address may be written. @param {Partial<State>} changes */
  amend(changes) {
    this.state = { ...this.state, ...changes };
    this.pendingWrite ||= setTimeout(() => this.write(), 100);
    this.changed();
  }
}

/** @param {string} text @returns {import("./sources/source.js").Span | null} */
export function parseSpan(text) {
  const [from, to] = /^\d{1,18},\d{1,18}$/.test(text) ? text.split(",").map(Number) : [0, 0];
  return from < to ? [from, to] : null;
}

/** @param {number} from @param {number} to */
export function spanText(from, to) {
  const start = Math.max(0, Math.round(from));
  return `${start},${Math.max(start + 1, Math.round(to))}`;
}
