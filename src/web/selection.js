// The samples that the controls let through, and the tree that they make.
"use strict";
/* exported StackSelection */

// An amount now and, in a comparison, before.
class Amounts {
  now = 0;
  before = 0;
  samples = 0;
  samplesBefore = 0;
  waiting = 0;

  /** @param {Amounts} more */
  add(more) {
    this.now += more.now;
    this.before += more.before;
    this.samples += more.samples;
    this.samplesBefore += more.samplesBefore;
    this.waiting += more.waiting;
  }
}

// The amounts of one stack under one root frame.
class Stack extends Amounts {
  /** @param {number} node @param {number} root */
  constructor(node, root) {
    super();
    this.node = node;
    this.root = root;
  }
}

// A frame of the graph. Its children are worked out when it is first wide enough to show any.
class Box extends Amounts {
  /** @type {Stack[]} Those that pass through it, by node. */
  stacks = [];
  /** @type {number[]} Inverted: the node that each of them goes on with. */
  cursors = [];
  /** @type {Box[] | null} */
  children = null;

  /** @param {Box | null} parent @param {number} frame @param {number} node Not inverted: where it is in the profile. */
  constructor(parent, frame, node) {
    super();
    this.parent = parent;
    this.frame = frame;
    this.node = node;
  }
}

/**
 * @typedef {{measure: Measure, roots: string, shownThreads: boolean[], range: [number, number] | null,
 *            inverted: boolean, oldWidths: boolean, normalize: boolean}} Choices
 */

class StackSelection {
  /** @param {Profile} profile @param {Choices} choices */
  constructor(profile, choices) {
    this.profile = profile;
    this.choices = choices;
    const { threads, timeline } = profile.facts;
    this.byThread = new Float64Array(threads.length);
    this.running = new Float64Array(timeline.slices);
    this.waiting = new Float64Array(timeline.slices);
    this.root = new Box(null, profile.label("all"), 0);
    this.collect();
    for (const stack of this.root.stacks) this.root.add(stack);
    if (choices.normalize && this.root.before > 0) {
      const scale = this.root.now / this.root.before;
      for (const amounts of [this.root, ...this.root.stacks]) amounts.before *= scale;
    }
    this.root.cursors = this.root.stacks.map((stack) => stack.node);
  }

  collect() {
    const { counts, facts } = this.profile;
    const { measure, range, shownThreads } = this.choices;
    const roots = facts.threads.map((thread) => this.profile.rootOf(thread, this.choices.roots));
    /** @type {(Stack | undefined)[]} The latest under each root. */
    const latest = new Array(this.profile.frames.length + 1);
    for (let i = 0; i < counts.length; i++) {
      const rate = measure.rates[counts.events[i]];
      const amount = rate[0] * counts.periods[i] + rate[1] * counts.samples[i];
      if (amount === 0) continue;
      const event = facts.events[counts.events[i]];
      const thread = counts.threads[i];
      const slice = counts.slices[i];
      if (shownThreads[thread] && slice >= 0) (event.isWaiting ? this.waiting : this.running)[slice] += amount;
      if (range && (slice < range[0] || slice > range[1])) continue;
      if (!event.isBaseline) this.byThread[thread] += amount;
      if (!shownThreads[thread]) continue;

      let stack = latest[roots[thread] + 1];
      if (stack?.node !== counts.nodes[i]) {
        stack = latest[roots[thread] + 1] = new Stack(counts.nodes[i], roots[thread]);
        this.root.stacks.push(stack);
      }
      if (event.isBaseline) {
        stack.before += amount;
        stack.samplesBefore += counts.samples[i];
      } else {
        stack.now += amount;
        stack.samples += counts.samples[i];
        if (event.isWaiting) stack.waiting += amount;
      }
    }
  }

  /** @param {Amounts} amounts */
  width(amounts) {
    return this.choices.oldWidths ? amounts.before : amounts.now;
  }

  /** The widest first. @param {Box} box */
  childrenOf(box) {
    box.children ??= (this.choices.inverted ? this.callersOf(box) : this.calleesOf(box))
      .filter((child) => this.width(child) > 0)
      .sort((a, b) => this.width(b) - this.width(a) || a.frame - b.frame);
    return box.children;
  }

  /** @param {Box} box */
  calleesOf(box) {
    const { ends, nodeFrames } = this.profile;
    /** @type {Map<number, Box>} */
    const children = new Map();
    let node = box.node + 1;
    /** @type {Box | undefined} */
    let child;
    for (const stack of box.stacks) {
      const isRoot = box === this.root && stack.root >= 0;
      if (!isRoot && stack.node === box.node) continue;
      while (!isRoot && ends[node] <= stack.node) node = ends[node];
      const frame = isRoot ? stack.root : nodeFrames[node];
      if (child?.frame !== frame) child = children.get(frame);
      if (!child) children.set(frame, (child = new Box(box, frame, isRoot ? 0 : node)));
      child.add(stack);
      child.stacks.push(stack);
    }
    return [...children.values()];
  }

  /** @param {Box} box */
  callersOf(box) {
    const { parents, nodeFrames } = this.profile;
    /** @type {Map<number, Box>} */
    const children = new Map();
    box.stacks.forEach((stack, i) => {
      const node = box.cursors[i];
      const frame = node > 0 ? nodeFrames[node] : stack.root;
      if (node < 0 || frame < 0) return;
      let child = children.get(frame);
      if (!child) children.set(frame, (child = new Box(box, frame, 0)));
      child.add(stack);
      child.stacks.push(stack);
      child.cursors.push(node > 0 ? parents[node] : -1);
    });
    return [...children.values()];
  }

  /** The share of the stacks that have a matching frame. @param {boolean[]} matches By frame. */
  matchedShare(matches) {
    const { parents, nodeFrames } = this.profile;
    const within = new Uint8Array(parents.length);
    for (let node = 1; node < parents.length; node++)
      within[node] = within[parents[node]] || +matches[nodeFrames[node]];
    let sum = 0;
    for (const stack of this.root.stacks) {
      if (within[stack.node] || (stack.root >= 0 && matches[stack.root])) sum += this.width(stack);
    }
    return sum / (this.width(this.root) || 1);
  }

  /**
   * The node that has a stack's Self, as in `report`: the innermost that is not inlined and, for a wait, not the kernel's.
   * @param {number} leaf
   */
  selfNode(leaf) {
    const { parents, nodeFrames, frames } = this.profile;
    const isWaiting = frames[nodeFrames[leaf]].kind === "waiting";
    let inKernel = 0;
    for (let node = isWaiting ? parents[leaf] : leaf; node > 0; node = parents[node]) {
      const { kind, isInlined } = frames[nodeFrames[node]];
      if (isInlined) continue;
      if (!isWaiting || kind !== "kernel") return node;
      inKernel ||= node;
    }
    return inKernel || leaf;
  }

  /** Each function's own amounts, and those of the stacks that it is in. Recursion counts once. */
  functions() {
    const { parents, ends, nodeFrames, frames } = this.profile;
    const rows = frames.map((_, frame) => ({ frame, self: new Amounts(), total: new Amounts() }));
    /** @type {(Amounts | undefined)[]} */
    const totals = new Array(parents.length);
    for (const stack of this.root.stacks) {
      rows[nodeFrames[this.selfNode(stack.node)]].self.add(stack);
      (totals[stack.node] ??= new Amounts()).add(stack);
    }
    for (let node = parents.length - 1; node > 0; node--) {
      const total = totals[node];
      if (total) (totals[parents[node]] ??= new Amounts()).add(total);
    }
    const countedUntil = new Int32Array(frames.length);
    for (let node = 1; node < parents.length; node++) {
      const total = totals[node];
      if (!total || node < countedUntil[nodeFrames[node]]) continue;
      rows[nodeFrames[node]].total.add(total);
      countedUntil[nodeFrames[node]] = ends[node];
    }
    return rows.filter((row) => row.total.now > 0 || row.total.before > 0);
  }

  /** Whether chance explains the change: the test of profile/sampling_noise.cpp. @param {Amounts} amounts */
  isNoise({ now, before, samples, samplesBefore }) {
    let oldWeight = samplesBefore ? before / samplesBefore : this.root.before / this.root.samplesBefore || 1;
    let newWeight = samples ? now / samples : this.root.now / this.root.samples || 1;
    if (this.choices.measure.unit === "bytes") {
      oldWeight = newWeight = Math.max(...this.profile.facts.events.map((event) => event.bytesPerSample));
      [samples, samplesBefore] = [now / newWeight, before / oldWeight];
    }
    const all = samples + samplesBefore;
    const expected = (all * oldWeight) / (oldWeight + newWeight);
    if (now === before || Math.abs(samples - expected) <= 0.5) return true;
    const seen = samples - Math.sign(samples - expected) / 2;
    const term = (/** @type {number} */ count, /** @type {number} */ mean) =>
      count > 0 ? count * Math.log(count / mean) : 0;
    return 2 * (term(seen, expected) + term(all - seen, all - expected)) < this.profile.facts.noiseLimit ** 2;
  }

  /** The name of a colour of page.css. @param {number} frame @param {Amounts} amounts */
  colour(frame, amounts) {
    if (this.profile.isComparison) {
      if (this.isNoise(amounts)) return "same";
      const part = Math.abs(amounts.now - amounts.before) / Math.max(amounts.now, amounts.before);
      return `${amounts.now > amounts.before ? "grew" : "shrank"}-${+(part >= 0.15) + +(part >= 0.4)}`;
    }
    const { name, kind, isInlined } = this.profile.frames[frame];
    if (isInlined) return "inlined";
    if (kind !== "user") return kind;
    let hash = 0; // Neighbours differ in shade, and a function always has the same one.
    for (let i = 0; i < name.length; i++) hash = (hash * 31 + name.charCodeAt(i)) >>> 0;
    return `user-${hash % 4}`;
  }
}
