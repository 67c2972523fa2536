// Draws the page from its state, each time that the state, the window or the profile changes.
import { pressKey } from "./keys.js";
import { Memory, Scene } from "./scene.js";
import { EmbeddedSource } from "./sources/embedded_source.js";
import { ServerSource } from "./sources/server_source.js";
import { SourceError } from "./sources/source.js";
import { Address } from "./state.js";
import { CompareView } from "./views/compare_view.js";
import { Controls } from "./views/controls.js";
import { describeChosen } from "./views/detail.js";
import { FlameView } from "./views/flame_view.js";
import { FunctionTable } from "./views/function_table.js";
import { FunctionView } from "./views/function_view.js";
import { Overview } from "./views/overview.js";
import { SummaryView } from "./views/summary_view.js";
import { ThreadList } from "./views/thread_list.js";
import { TimelineView } from "./views/timeline_view.js";
import { TreeView } from "./views/tree_view.js";
import { part, problemItem } from "./widgets/elements.js";

/**
 * @import {Profile} from "./model/profile.js"
 * @import {Source} from "./sources/source.js"
 * @typedef {{element: HTMLElement, entry: HTMLElement, draw: (scene: Scene) => void | Promise<void>}} View The entry
 *   is where the keyboard starts.
 */

export class App {
  static followInterval = 1000;
  address = new Address(() => this.redraw());
  memory = new Memory();
  /** @type {Profile | null} */
  profile = null;
  /** @type {Scene | null} The latest that was drawn. */
  scene = null;
  /** @type {Map<string, () => Promise<void>>} Work that waits for its turn. Of each kind, only the latest is done. */
  jobs = new Map();
  isWorking = false;

  constructor() {
    const embedded = part("profile").textContent;
    this.isServed = !embedded;
    /** @type {Source} */
    this.source = embedded ? new EmbeddedSource(JSON.parse(embedded)) : new ServerSource();
    this.controls = new Controls(this.address);
    this.overview = new Overview(this.address);
    this.functions = new FunctionTable(part("functions"), this.address);
    this.threads = new ThreadList(this.address);
    /** @type {Record<string, View>} */
    this.views = {
      summary: new SummaryView(this),
      timeline: new TimelineView(this),
      flame: new FlameView(this),
      tree: new TreeView(this),
      function: new FunctionView(this),
      compare: new CompareView(this),
    };
  }

  start() {
    addEventListener("resize", () => this.redraw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.redraw());
    addEventListener("keydown", (event) => {
      if (!event.defaultPrevented && !event.ctrlKey && !event.metaKey && !event.altKey && pressKey(this, event))
        event.preventDefault();
    });
    const follow = () => this.source.isLive && !this.address.state.paused && !document.hidden && this.load();
    setInterval(follow, App.followInterval);
    this.load();
  }

  viewName() {
    return Object.hasOwn(this.views, this.address.state.view) ? this.address.state.view : "flame";
  }

  view() {
    return this.views[this.viewName()];
  }

  load() {
    this.later("profile", async () => {
      const old = this.profile;
      this.profile = await this.source.profile();
      if (this.profile !== old) this.redraw();
    });
  }

  redraw() {
    // What was to follow the last drawing is out of date.
    for (const kind of this.jobs.keys()) if (kind !== "profile") this.jobs.delete(kind);
    this.later("page", () => this.draw());
  }

  /** One job runs at a time, so no answer of the server's meets a newer profile. @param {string} kind @param {() => Promise<void>} job */
  async later(kind, job) {
    this.jobs.set(kind, job);
    if (this.isWorking) return;
    this.isWorking = true;
    document.body.ariaBusy = "true";
    for (const [next, work] of this.jobs) {
      this.jobs.delete(next);
      await work().catch((error) => this.fail(error));
    }
    this.isWorking = false;
    document.body.ariaBusy = "false";
  }

  /** @param {unknown} error */
  fail(error) {
    this.memory.kept.clear();
    if (error instanceof SourceError && error.isStale) return this.load();
    if (!(error instanceof SourceError)) reportError(error);
    const problem =
      error instanceof SourceError ? error.problem : { what: "the page has a fault", why: `${error}`, remedy: "" };
    this.source.isLive = false;
    part("failure").replaceChildren(problemItem(problem));
  }

  async draw() {
    if (!this.profile) return;
    const scene = await Scene.make(this.source, this.profile, this.address.state, this.memory);
    if (scene.state !== this.address.state) return;
    this.scene = scene;
    const name = this.viewName();
    // The flame graph under the timeline shows what is selected there.
    const shown = name === "timeline" ? [this.views.timeline, this.views.flame] : [this.view()];
    const hasPanel = ["timeline", "flame", "tree"].includes(name);
    for (const view of Object.values(this.views)) view.element.hidden = !shown.includes(view);
    part("panel").hidden = !hasPanel;
    this.controls.draw(scene, name);
    this.overview.draw(scene);
    describeChosen(scene);
    if (hasPanel) {
      this.threads.draw(scene);
      this.functions.draw(scene);
    }
    await Promise.all(shown.map((view) => view.draw(scene)));
    const focused = document.activeElement;
    if (!focused || focused === document.body || !focused.checkVisibility())
      this.view().entry.focus({ preventScroll: true });
    if (scene.state === this.address.state) this.later("overview", () => this.overview.paint(scene));
  }
}
