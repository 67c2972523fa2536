// The tree that the flame graph and the call tree show: the selected stacks, under their threads, focused and collapsed.
import { Ledger } from "./amounts.js";

/**
 * @import {Code} from "./profile.js"
 * @import {SampleSelection} from "./selection.js"
 * @typedef {{roots: string, focus: Code | undefined, recursion: boolean, libraries: Set<string>}} Shape
 */

export class CallTree {
  size = 1;
  parents = new Int32Array(1024);
  frames = new Int32Array(1024);
  /** Finds a node by its parent and frame. It has twice as many places as there is room for nodes. */
  table = new Int32Array(2048);

  /** @param {SampleSelection} selection @param {Shape} shape */
  constructor(selection, shape) {
    const { profile } = selection;
    this.profile = profile;
    this.shape = shape;
    this.frames[0] = profile.nodeFrames[0];
    this.shownFrames = Int32Array.from(profile.frames.slice(), ({ binary, kind, code }, frame) =>
      code && code !== shape.focus && shape.libraries.has(binary)
        ? profile.madeFrame(`[${binary.replace(/^\[|\]$/g, "")}]`, kind, binary)
        : frame,
    );
    const { leaves, owners } = this.copyStacks(selection);

    this.total = new Ledger(this.size);
    this.self = new Ledger(this.size);
    for (let row = 0; row < leaves.length; row++) {
      if (leaves[row] === 0) continue;
      selection.countRow(this.total, leaves[row], row);
      selection.countRow(this.self, owners[row], row);
    }
    this.total.addUp(this.parents, this.size);
    this.firstChildren = new Int32Array(this.size);
    this.nextSiblings = new Int32Array(this.size);
    for (let node = this.size - 1; node > 0; node--) {
      this.nextSiblings[node] = this.firstChildren[this.parents[node]];
      this.firstChildren[this.parents[node]] = node;
    }
  }

  /** By row: the node that its stack ends in, or 0, and the one that has its Self. @param {SampleSelection} selection */
  copyStacks({ amounts }) {
    const { parents, nodeFrames, selfNodes, rows } = this.profile;
    const roots = this.profile.rootFrames(this.shape.focus ? "none" : this.shape.roots);
    const bases = roots.map((frame) => (frame < 0 ? 0 : this.child(0, frame)));
    const [leaves, owners] = [0, 1].map(() => new Int32Array(rows.length));
    const copies = new Int32Array(parents.length);
    const copiedFor = new Int32Array(parents.length).fill(-1);
    const missing = [];
    // With the rows of one base together, each node is copied once for each base.
    for (const row of CallTree.rowsByBase(amounts, rows.threads, bases, this.size)) {
      const base = (copies[0] = copiedFor[0] = bases[rows.threads[row]]);
      const leaf = rows.nodes[row];
      for (let node = leaf; copiedFor[node] !== base; node = parents[node]) missing.push(node);
      for (let node; (node = missing.pop()); copiedFor[node] = base)
        copies[node] = this.step(copies[parents[node]], nodeFrames[node]);
      leaves[row] = copies[leaf];
      owners[row] = copies[selfNodes[leaf]] || copies[leaf];
    }
    return { leaves, owners };
  }

  /** Those with an amount. @param {Float64Array} amounts @param {Int32Array} threads @param {Int32Array} bases @param {number} baseCount */
  static rowsByBase(amounts, threads, bases, baseCount) {
    const starts = new Int32Array(baseCount + 1);
    for (let row = 0; row < amounts.length; row++) if (amounts[row] !== 0) starts[bases[threads[row]] + 1]++;
    for (let base = 0; base < baseCount; base++) starts[base + 1] += starts[base];
    const order = new Int32Array(starts[baseCount]);
    for (let row = 0; row < amounts.length; row++) if (amounts[row] !== 0) order[starts[bases[threads[row]]]++] = row;
    return order;
  }

  /** The node that a call leads to. Under a focus, stacks stay at the root until they reach it. @param {number} parent @param {number} frame */
  step(parent, frame) {
    const { frames } = this.profile;
    const { focus, recursion } = this.shape;
    const { code } = frames[frame];
    if (focus && parent === 0) return code === focus ? this.child(0, focus.frames[0]) : 0;
    const shown = this.shownFrames[frame];
    if (shown !== frame) return this.frames[parent] === shown ? parent : this.child(parent, shown);
    if (recursion && code) {
      for (let above = parent; above > 0; above = this.parents[above])
        if (frames[this.frames[above]].code === code) return above;
    }
    return this.child(parent, frame);
  }

  /** @param {number} parent @param {number} frame */
  child(parent, frame) {
    if (this.size === this.parents.length) this.grow();
    const place = this.placeOf(parent, frame);
    if (this.table[place] === 0) {
      this.parents[this.size] = parent;
      this.frames[this.size] = frame;
      this.table[place] = this.size++;
    }
    return this.table[place];
  }

  /** @param {number} parent @param {number} frame */
  placeOf(parent, frame) {
    const { table } = this;
    const hash = Math.imul(Math.imul(parent, 0x85ebca6b) ^ frame, 0x9e3779b1);
    for (let place = hash >>> Math.clz32(table.length - 1); ; place = (place + 1) & (table.length - 1)) {
      const node = table[place];
      if (node === 0 || (this.parents[node] === parent && this.frames[node] === frame)) return place;
    }
  }

  grow() {
    const room = Math.max(2 * this.size, 2 ** Math.ceil(Math.log2(this.profile.parents.length)));
    [this.parents, this.frames] = [this.parents, this.frames].map((old) => {
      const larger = new Int32Array(room);
      larger.set(old);
      return larger;
    });
    this.table = new Int32Array(2 * room);
    for (let node = 1; node < this.size; node++) this.table[this.placeOf(this.parents[node], this.frames[node])] = node;
  }

  /** By node: whether one of the frames is there or among its callees, or else its callers. @param {Uint8Array} marked @param {boolean} inverted */
  reaches(marked, inverted) {
    const { parents, frames, size } = this;
    const found = new Uint8Array(size);
    if (inverted) for (let node = 1; node < size; node++) found[node] = found[parents[node]] || marked[frames[node]];
    else for (let node = size - 1; node > 0; node--) found[parents[node]] |= found[node] |= marked[frames[node]];
    return found;
  }
}
