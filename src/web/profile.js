// Unpacks the profile that page.cpp wrote. The scripts of this folder are joined into one, in the order given there.
"use strict";
/* exported Profile */

/**
 * @typedef {{name: string, pid: number, tid: number, commandLine: string, hardlyRan: boolean}} Thread
 * @typedef {"count" | "nanoseconds" | "bytes"} Unit
 * @typedef {{name: string, unit: Unit, rates: [perPeriod: number, perSample: number][]}} Measure
 * @typedef {{
 *   title: string, host: string, wallTime: number, noiseLimit: number, caveats: string[], heapLevels: number[],
 *   start: {measure: number, roots: string, hidesIdle: boolean},
 *   timeline: {slices: number, sliceLength: number, lead: number, length: number},
 *   events: {isWaiting: boolean, isBaseline: boolean, usualPeriod: number, bytesPerSample: number}[],
 *   measures: Measure[], threads: Thread[], names: string[], binaries: string[],
 *   frames: string, nodeCount: number, nodes: string, countCount: number, counts: string}} Packed
 * @typedef {{name: string, binary: string, kind: string, isInlined: boolean}} Frame
 */

/** Gives the packed numbers one by one. @param {string} base64 */
function unpack(base64) {
  const bytes = atob(base64);
  let at = 0;
  return () => {
    let number = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = bytes.charCodeAt(at++);
      number += (byte & 127) * scale;
      if (!(byte & 128)) return number;
    }
  };
}

// A node is a stack. Node 0 is the empty one, and the nodes from n up to ends[n] are n and all that it calls.
class Profile {
  /** @param {Packed} packed */
  constructor(packed) {
    this.facts = packed;
    this.isComparison = packed.events.some((event) => event.isBaseline);
    const kinds = ["user", "kernel", "generated", "waiting", "label"];
    let next = unpack(packed.frames);
    /** @type {Frame[]} */
    this.frames = packed.names.map((name) => ({
      name,
      binary: packed.binaries[next()],
      kind: kinds[next()],
      isInlined: next() === 1,
    }));
    /** @type {Map<string, number>} */
    this.labels = new Map();

    this.parents = new Int32Array(packed.nodeCount);
    this.nodeFrames = new Int32Array(packed.nodeCount).fill(-1);
    next = unpack(packed.nodes);
    for (let node = 1; node < packed.nodeCount; node++) {
      this.parents[node] = node - next();
      this.nodeFrames[node] = next();
    }
    this.ends = this.parents.map((_, node) => node + 1);
    for (let node = packed.nodeCount - 1; node > 0; node--) {
      this.ends[this.parents[node]] = Math.max(this.ends[this.parents[node]], this.ends[node]);
    }
    this.counts = Profile.unpackCounts(packed);
  }

  /** They go by node. @param {Packed} packed */
  static unpackCounts({ counts, countCount: length, events }) {
    const [nodes, threads, eventIds, slices] = [0, 1, 2, 3].map(() => new Int32Array(length));
    const [samples, periods] = [0, 1].map(() => new Float64Array(length));
    const next = unpack(counts);
    for (let i = 0, node = 0; i < length; i++) {
      nodes[i] = node += next();
      const source = next();
      threads[i] = Math.floor(source / events.length);
      eventIds[i] = source % events.length;
      slices[i] = next() - 1;
      samples[i] = next();
      const period = next();
      periods[i] = period ? period - 1 : samples[i] * events[eventIds[i]].usualPeriod;
    }
    return { length, nodes, threads, events: eventIds, slices, samples, periods };
  }

  /** The frame that shows this text. @param {string} name */
  label(name) {
    let frame = this.labels.get(name);
    if (frame === undefined) {
      frame = this.frames.push({ name, binary: "", kind: "label", isInlined: false }) - 1;
      this.labels.set(name, frame);
    }
    return frame;
  }

  /** The frame that a thread's stacks start with, or -1. @param {Thread} thread @param {string} roots */
  rootOf(thread, roots) {
    if (roots === "none" || !thread.name) return -1;
    if (roots === "thread" && thread.tid) return this.label(`${thread.name} ${thread.pid}/${thread.tid}`);
    return this.label((roots === "cmdline" && thread.commandLine) || thread.name);
  }
}
