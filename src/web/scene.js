// What follows from a profile and the state. Views draw from this alone.
import { Box } from "./model/box.js";
import { CallTree } from "./model/call_tree.js";
import { searchFunctions } from "./model/search.js";
import { SampleSelection } from "./model/selection.js";
import { aboutTask, tickedTasks } from "./model/tasks.js";
import { parseSpan } from "./state.js";

/**
 * @import {Amounts} from "./model/amounts.js"
 * @import {Profile, Weights} from "./model/profile.js"
 * @import {Source, Span} from "./sources/source.js"
 * @import {State} from "./state.js"
 */

// Keeps the last two results of each kind of work, since a change is often undone.
export class Memory {
  /** @type {Map<string, {inputs: unknown[], result: unknown}[]>} The latest first. */
  kept = new Map();

  /** @template T @param {string} kind @param {unknown[]} inputs @param {() => T} work @returns {T} */
  of(kind, inputs, work) {
    const known = this.kept.get(kind) ?? [];
    const found = known.find((each) => inputs.every((input, i) => input === each.inputs[i]));
    const latest = found ?? { inputs, result: work() };
    this.kept.set(kind, [latest, ...known.filter((each) => each !== latest)].slice(0, 2));
    return /** @type {T} */ (latest.result);
  }
}

/** A sample of the heap stands for several allocations. @param {Profile} profile @param {Weights} weights */
function withAllocations({ rows, facts }, weights) {
  for (let row = 0; row < rows.length; row++) {
    if (facts.events[rows.events[row]].bytesPerSample && weights.periods[row])
      weights.samples[row] = Math.round((rows.samples[row] * weights.periods[row]) / rows.periods[row]);
  }
  return weights;
}

export class Scene {
  /** @param {Source} source @param {Profile} profile @param {State} state @param {Memory} memory */
  static async make(source, profile, state, memory) {
    const wanted = profile.hasTimeline ? parseSpan(state.range) : null;
    const range = wanted && source.snap(wanted);
    const weights = await memory.of("weights", [profile, state.range], async () =>
      range ? withAllocations(profile, await source.weights(range)) : profile.rows,
    );
    return new Scene(source, profile, state, memory, range, weights);
  }

  /**
   * @param {Source} source @param {Profile} profile @param {State} state @param {Memory} memory
   * @param {Span | null} range @param {Weights} weights
   */
  constructor(source, profile, state, memory, range, weights) {
    const { measures, start, timeline } = profile.facts;
    this.source = source;
    this.profile = profile;
    this.state = state;
    this.memory = memory;
    this.range = range;
    /** @type {Span} */
    this.wholeTime = [0, timeline.length + 1];
    this.measure = measures.find(({ name }) => name === state.measure) ?? measures[start.measure];
    this.roots = state.roots || start.roots;
    this.hidesIdle = state.idle ? state.idle === "hide" : start.hidesIdle;
    this.tasks = memory.of("tasks", [profile, state.threads, state.filter, this.hidesIdle], () => this.chooseTasks());
    this.selection = memory.of(
      "selection",
      [weights, this.measure, this.tasks, state.normalize],
      () => new SampleSelection(profile, weights, this.measure, this.tasks.isShown, state.normalize),
    );
    this.search = memory.of("search", [profile, state.search], () => searchFunctions(profile, state.search));
    this.isSearching = state.search.trim() !== "";
    this.chosen = profile.functionsByKey.get(state.function);
    this.focus = profile.functionsByKey.get(state.focus);
    this.libraries = state.libraries.split("/").filter(Boolean);
  }

  chooseTasks() {
    const { tasks, facts } = this.profile;
    const text = this.state.filter.trim().toLowerCase();
    const listed = tasks.filter(
      (task) => !(this.hidesIdle && task.hardlyRan) && `${task.name} ${aboutTask(task)}`.toLowerCase().includes(text),
    );
    const ticked = tickedTasks(tasks, this.state.threads);
    const isShown = new Uint8Array(facts.threads.length);
    for (const task of listed) if (ticked.has(task)) for (const thread of task.threads) isShown[thread] = 1;
    return { listed, ticked, isShown, shownThreads: [...isShown.keys()].filter((thread) => isShown[thread]) };
  }

  /** By frame: what lights up in the timeline. */
  lit() {
    if (this.isSearching) return this.search.marked;
    return this.memory.of("lit", [this.profile, this.chosen], () => {
      const marked = new Uint8Array(this.profile.facts.names.length);
      for (const frame of this.chosen?.frames ?? []) marked[frame] = 1;
      return marked;
    });
  }

  /** Of the flame graph and the call tree. */
  root() {
    const { memory, selection, roots, focus } = this;
    const { recursion, libraries, inverted } = this.state;
    const tree = memory.of(
      "tree",
      [selection, roots, focus, recursion, libraries],
      () => new CallTree(selection, { roots, focus, recursion, libraries: new Set(this.libraries) }),
    );
    return memory.of("root", [tree, inverted, this.state.oldWidths], () =>
      Box.root({ tree, inverted, width: this.state.oldWidths ? ({ before }) => before : ({ now }) => now }),
    );
  }

  /** Of all that is selected. @param {Amounts} amounts */
  share({ now, before }) {
    return this.state.oldWidths ? before / this.selection.whole.before : now / this.selection.whole.now;
  }
}
