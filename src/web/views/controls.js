// The heading, the tabs and the toolbar. Each control only writes the state, and is drawn from it.
import { make, part, showOptions, showText, typedPart } from "../widgets/elements.js";
import { amountText, counted, joinFacts, percent } from "../widgets/figures.js";
import { caveatsOf } from "./summary_view.js";

/**
 * @import {Scene} from "../scene.js"
 * @import {Address, State} from "../state.js"
 */

/** The buttons that switch something on and off, by id. */
const switchButtons = /** @type {const} */ ({
  invert: "inverted",
  recursion: "recursion",
  "old-widths": "oldWidths",
  normalize: "normalize",
  pause: "paused",
});

export class Controls {
  search = typedPart("search", HTMLInputElement);
  measure = typedPart("measure", HTMLSelectElement);
  roots = typedPart("roots", HTMLSelectElement);
  tabs = [...part("tabs").querySelectorAll("button")];

  /** @param {Address} address */
  constructor(address) {
    this.address = address;
    for (const tab of this.tabs) tab.onclick = () => address.set({ view: tab.value });
    for (const [id, key] of Object.entries(switchButtons)) {
      const resets = key === "inverted" && { zoom: "", cursor: "", toggled: "" };
      part(id).onclick = () => address.set({ [key]: !address.state[key], ...resets });
    }
    this.search.oninput = () => address.set({ search: this.search.value }, "search");
    this.measure.onchange = () => address.set({ measure: this.measure.value });
    this.roots.onchange = () => address.set({ roots: this.roots.value, zoom: "", cursor: "" });
    part("reset").onclick = () => address.set({ zoom: "", cursor: "", function: "" });
    part("caveats").onclick = () => address.set({ view: "summary" });
    part("open-function").onclick = () => address.set({ view: "function", copy: "0" });
    part("help").onclick = () => typedPart("keys", HTMLDialogElement).showModal();
    part("theme").onclick = () => {
      const isDark = address.state.theme
        ? address.state.theme === "dark"
        : matchMedia("(prefers-color-scheme: dark)").matches;
      address.set({ theme: isDark ? "light" : "dark" }, "theme");
    };
  }

  /** @param {Scene} scene @param {string} view The one that is shown. */
  draw(scene, view) {
    const { profile, state, selection, search } = scene;
    const { threads, measures } = profile.facts;
    document.documentElement.dataset.theme = state.theme;
    document.body.dataset.view = view;
    for (const tab of this.tabs) {
      tab.ariaSelected = `${tab.value === view}`;
      tab.tabIndex = tab.value === view ? 0 : -1;
    }
    for (const [id, key] of Object.entries(switchButtons)) part(id).ariaPressed = `${state[key]}`;
    part("old-widths").hidden = part("normalize").hidden = !profile.isComparison;
    part("pause").hidden = !scene.source.isLive;

    showText(this.search, this.address.state.search);
    this.search.ariaInvalid = `${search.problem !== ""}`;
    const share = () => scene.memory.of("matched", [selection, search], () => selection.shareWithin(search.marked));
    part("matched").textContent = scene.isSearching ? search.problem || `${percent(share())} matched` : "";
    showOptions(
      this.measure,
      measures.map(({ name }) => [name, name]),
      scene.measure.name,
    );
    /** @type {[string, string, boolean][]} */
    const roots = [
      ["comm", "thread name", threads.some(({ name }) => name)],
      ["cmdline", "command line", threads.some(({ commandLine }) => commandLine)],
      ["thread", "thread", threads.some(({ tid }) => tid)],
      ["none", "function", true],
    ];
    const offered = roots.filter(([, , isOfUse]) => isOfUse);
    const root = offered.find(([value]) => value === scene.roots) ?? offered[0];
    showOptions(
      this.roots,
      offered.map(([value, text]) => [value, text]),
      root[0],
    );

    const idle = profile.tasks.filter(({ hardlyRan }) => hardlyRan).length;
    Object.assign(part("hide-idle"), {
      hidden: idle === 0,
      ariaPressed: `${scene.hidesIdle}`,
      textContent: `Hide ${counted(idle, "thread")} that hardly ran`,
      onclick: () => this.address.set({ idle: scene.hidesIdle ? "show" : "hide" }),
    });
    Controls.drawHeading(scene, view);
    Controls.drawLegend(scene);
    this.drawFilters(scene, view);
    this.drawActions(scene, view);
  }

  /** @param {Scene} scene @param {string} view */
  static drawHeading({ profile, selection: { whole }, measure: { name, unit }, source }, view) {
    const { origin, baseline } = profile.facts;
    document.title = `${origin.title} · sonde`;
    part("title").textContent = part("title").title = origin.title;
    part("summary").textContent = joinFacts([
      source.isLive && "recording",
      `${amountText(whole.now, unit)} ${unit === "count" ? "" : "of "}${name}${baseline && origin.file ? ` in ${origin.file}` : ""}`,
      profile.isComparison &&
        `${amountText(whole.before, unit)} before${baseline?.file ? `, in ${baseline.file}` : ""}`,
      name !== "samples" && counted(whole.samples, unit === "bytes" ? "allocation" : "sample"),
      origin.host,
      origin.wallTime && new Date(origin.wallTime).toLocaleString(),
    ]);
    const caveats = caveatsOf(profile);
    part("caveats").hidden = caveats.length === 0 || view === "summary";
    part("caveats").textContent = joinFacts(caveats.map(({ what }) => what));
  }

  /** @param {Scene} scene */
  static drawLegend({ profile, memory }) {
    memory.of("legend", [profile], () => {
      const present = new Set(profile.frames.map((frame) => (frame.isInlined ? "inlined" : frame.kind)));
      const kinds = { "user-1": "user", inlined: "inlined", kernel: "kernel", generated: "JIT", waiting: "waiting" };
      const keys = profile.isComparison
        ? Object.entries({ "grew-2": "grew", "shrank-2": "shrank", same: "within noise" })
        : Object.entries(kinds).filter(([colour]) => present.has(colour.split("-")[0]));
      const items = keys.map(([colour, text]) => {
        const item = make("li", "", text);
        item.style.setProperty("--fill", `var(--${colour})`);
        return item;
      });
      part("legend").replaceChildren(...items);
    });
  }

  /** A button for each thing that narrows the view, which takes it back. @param {Scene} scene @param {string} view */
  drawFilters({ profile, tasks, focus, libraries }, view) {
    const shown = tasks.listed.filter((task) => tasks.ticked.has(task)).length;
    const hasTree = ["timeline", "flame", "tree"].includes(view);
    /** @type {[string, Partial<State>][]} */
    const filters = [];
    if (shown < profile.tasks.length)
      filters.push([
        `${shown} of ${counted(profile.tasks.length, "thread")}`,
        { threads: "", filter: "", idle: "show" },
      ]);
    if (focus && hasTree)
      filters.push([`Focus on ${profile.names.short(focus).leaf}`, { focus: "", zoom: "", cursor: "" }]);
    for (const library of hasTree ? libraries : [])
      filters.push([`${library} collapsed`, { libraries: libraries.filter((other) => other !== library).join("/") }]);
    const texts = JSON.stringify(filters);
    if (part("filters").dataset.texts === texts) return;
    part("filters").dataset.texts = texts;
    const buttons = filters.map(([text, undo]) =>
      Object.assign(make("button", "chip", text), { title: "Undo", onclick: () => this.address.set(undo) }),
    );
    part("filters").replaceChildren(...buttons);
  }

  /** What can be done with the chosen function. @param {Scene} scene @param {string} view */
  drawActions({ chosen, focus, libraries }, view) {
    const inTree = { view: view === "tree" || view === "timeline" ? view : "flame", zoom: "", cursor: "" };
    const library = chosen?.binary ?? "";
    part("actions").hidden = !chosen;
    part("focus").onclick = () => this.address.set({ ...inTree, focus: chosen === focus ? "" : (chosen?.key ?? "") });
    part("collapse").hidden = !library;
    part("collapse").onclick = () => {
      const others = libraries.filter((other) => other !== library);
      this.address.set({
        ...inTree,
        libraries: (libraries.includes(library) || !library ? others : [...others, library]).join("/"),
      });
    };
  }
}
