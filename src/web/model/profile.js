// All that is known of a profile, whatever the page shows of it.
import { unpack, unpackPeriod } from "./packed.js";
import { Names, plainName } from "./names.js";
import { listTasks } from "./tasks.js";

/**
 * @import {Packed} from "./packed.js"
 * @typedef {{name: string, binary: string, kind: string, isInlined: boolean, code: Code | null}} Frame
 * @typedef {{index: number, key: string, name: string, binary: string, frames: number[]}} Code A function. It has several
 *   frames if it is both inlined and called, and the one that is called comes first.
 * @typedef {{samples: Float64Array, periods: Float64Array}} Weights By row.
 */

// A node is a stack. Node 0 is the empty one, and the nodes from n up to ends[n] are n and all that it calls.
// A row has the samples of one node, thread and event.
export class Profile {
  /** @type {Code[]} */
  functions = [];
  /** @type {Map<string, Code>} */
  functionsByKey = new Map();
  /** @type {Map<string, number>} */
  madeFrames = new Map();

  /** @param {Packed} packed */
  constructor(packed) {
    this.facts = packed;
    this.isComparison = packed.events.some((event) => event.isBaseline);
    this.hasTimeline = packed.timeline.slices > 0 && packed.timeline.length > 0;
    this.frames = this.unpackFrames();
    this.parents = new Int32Array(packed.nodeCount);
    this.nodeFrames = new Int32Array(packed.nodeCount).fill(this.madeFrame("all"));
    this.ends = new Int32Array(packed.nodeCount);
    this.unpackNodes();
    this.nodeFunctions = this.nodeFrames.map((frame) => this.frames[frame].code?.index ?? -1);
    this.selfNodes = this.findSelfNodes();
    this.rows = this.unpackRows();
    this.tasks = listTasks(this);
    this.names = new Names(this.functions);
  }

  unpackFrames() {
    const kinds = ["user", "kernel", "generated", "waiting", "label"];
    const next = unpack(this.facts.frames);
    /** @type {Frame[]} */
    const frames = this.facts.names.map((name) => {
      const binary = this.facts.binaries[next()];
      return { name, binary, kind: kinds[next()], isInlined: next() === 1, code: null };
    });
    /** @type {Map<string, Code | null>} Debug info has no parameters for a static function. Null if there are overloads. */
    const byPlainName = new Map();
    for (const isInlined of [false, true]) {
      frames.forEach((frame, index) => {
        const { name, binary, kind } = frame;
        if (frame.isInlined !== isInlined || kind === "waiting" || kind === "label") return;
        const key = Profile.keyOf(frame);
        const known = this.functionsByKey.get(key) ?? (isInlined ? byPlainName.get(key) : null);
        frame.code = known ?? { index: this.functions.length, key, name, binary, frames: [] };
        frame.code.frames.push(index);
        this.functionsByKey.set(key, frame.code);
        if (known) return;
        this.functions.push(frame.code);
        if (isInlined) return;
        const plain = Profile.keyOf({ name: plainName(name), binary });
        byPlainName.set(plain, byPlainName.has(plain) ? null : frame.code);
      });
    }
    return frames;
  }

  unpackNodes() {
    const { parents, ends, nodeFrames } = this;
    const next = unpack(this.facts.nodes);
    for (let node = 1; node < parents.length; node++) {
      parents[node] = node - next();
      nodeFrames[node] = next();
    }
    for (let node = parents.length - 1; node >= 0; node--) {
      ends[node] ||= node + 1;
      ends[parents[node]] ||= ends[node];
    }
  }

  /** The node that has each stack's Self, as in `report`: the innermost that is not inlined and, for a wait, not the kernel's. */
  findSelfNodes() {
    const { parents, nodeFrames, frames } = this;
    const [real, user, own] = [0, 1, 2].map(() => new Int32Array(parents.length));
    for (let node = 1; node < parents.length; node++) {
      const { kind, isInlined } = frames[nodeFrames[node]];
      const parent = parents[node];
      real[node] = isInlined ? real[parent] : node;
      user[node] = isInlined || kind === "kernel" ? user[parent] : node;
      own[node] = (kind === "waiting" ? user[parent] || real[parent] : real[node]) || node;
    }
    return own;
  }

  unpackRows() {
    const { rows, rowCount: length, events: known } = this.facts;
    const [nodes, threads, events] = [0, 1, 2].map(() => new Int32Array(length));
    const [samples, periods] = [0, 1].map(() => new Float64Array(length));
    const next = unpack(rows);
    for (let row = 0, node = 0; row < length; row++) {
      nodes[row] = node += next();
      const source = next();
      threads[row] = Math.floor(source / known.length);
      events[row] = source % known.length;
      samples[row] = next();
      periods[row] = unpackPeriod(next(), samples[row], known[events[row]]);
    }
    return { length, nodes, threads, events, samples, periods };
  }

  /** What stands for a function in the page's address. @param {{name: string, binary: string}} frame */
  static keyOf({ name, binary }) {
    return binary ? `${name} in ${binary}` : name;
  }

  /** In a comparison, the binary may go by another name. @param {{name: string, binary: string}} wanted */
  findFunction(wanted) {
    const exact = this.functionsByKey.get(Profile.keyOf(wanted));
    return exact ?? (this.isComparison ? this.functions.find(({ name }) => name === wanted.name) : undefined);
  }

  /** A frame that is no function: it names a thread, or a whole library. @param {string} name */
  madeFrame(name, kind = "label", binary = "") {
    const key = `${kind} ${name}`;
    let frame = this.madeFrames.get(key);
    if (frame === undefined) {
      frame = this.frames.push({ name, binary, kind, isInlined: false, code: null }) - 1;
      this.madeFrames.set(key, frame);
    }
    return frame;
  }

  /** By thread: the frame that its stacks start with, or -1. @param {string} roots */
  rootFrames(roots) {
    const frames = new Int32Array(this.facts.threads.length).fill(-1);
    for (const task of roots === "none" ? [] : this.tasks) {
      for (const thread of task.name ? task.threads : []) {
        const { name, commandLine, pid, tid } = this.facts.threads[thread];
        if (roots === "cmdline" && commandLine) frames[thread] = this.madeFrame(commandLine, "command");
        else frames[thread] = this.madeFrame(roots === "thread" && tid ? `${task.name} ${pid}/${tid}` : name);
      }
    }
    return frames;
  }

  /** By node: whether its stack has one of the frames. @param {Uint8Array} marked By frame. */
  nodesWithin(marked) {
    const within = new Uint8Array(this.parents.length);
    for (let node = 1; node < within.length; node++)
      within[node] = within[this.parents[node]] || marked[this.nodeFrames[node]];
    return within;
  }
}
