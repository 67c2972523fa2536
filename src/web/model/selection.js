// The samples that the range of time and the choice of threads let through, and what they say of each function.
import { Ledger } from "./amounts.js";

/**
 * @import {Amounts} from "./amounts.js"
 * @import {Measure} from "./packed.js"
 * @import {Code, Profile, Weights} from "./profile.js"
 * @typedef {{code: Code, self: Amounts, total: Amounts}} FunctionRow
 */

export class SampleSelection {
  /** @type {FunctionRow[] | null} */
  knownFunctions = null;
  /** @type {Ledger | null} */
  knownTotals = null;

  /**
   * @param {Profile} profile @param {Weights} weights @param {Measure} measure @param {Uint8Array} shown By thread.
   * @param {boolean} normalize Scales the baseline to the same total.
   */
  constructor(profile, weights, measure, shown, normalize) {
    const { rows, facts } = profile;
    this.profile = profile;
    this.measure = measure;
    this.samples = weights.samples;
    /** By row, and 0 for those that are left out. */
    this.amounts = new Float64Array(rows.length);
    /** Also of those that are not shown. */
    this.byThread = new Float64Array(facts.threads.length);
    const whole = new Ledger(1);
    for (let row = 0; row < rows.length; row++) {
      const rate = measure.rates[rows.events[row]];
      const amount = rate[0] * weights.periods[row] + rate[1] * weights.samples[row];
      const event = facts.events[rows.events[row]];
      if (!event.isBaseline) this.byThread[rows.threads[row]] += amount;
      if (amount === 0 || !shown[rows.threads[row]]) continue;
      this.amounts[row] = amount;
      whole.count(0, amount, weights.samples[row], event);
    }
    this.whole = whole.at(0);
    this.baselineScale = normalize && this.whole.before > 0 ? this.whole.now / this.whole.before : 1;
    this.whole.before *= this.baselineScale;
  }

  /** @param {Ledger} ledger @param {number} index @param {number} row */
  countRow(ledger, index, row) {
    const event = this.profile.facts.events[this.profile.rows.events[row]];
    ledger.count(index, this.amounts[row] * (event.isBaseline ? this.baselineScale : 1), this.samples[row], event);
  }

  /** By node, with all that it calls. */
  totals() {
    if (this.knownTotals) return this.knownTotals;
    const { parents, rows } = this.profile;
    const totals = new Ledger(parents.length);
    for (let row = 0; row < rows.length; row++)
      if (this.amounts[row] !== 0) this.countRow(totals, rows.nodes[row], row);
    totals.addUp(parents, parents.length);
    return (this.knownTotals = totals);
  }

  /**
   * Adds up the nodes' totals by function. A stack counts once for each, however deep its recursion.
   * @param {(node: number) => number} functionOf The index of the one that a node counts for, or -1.
   */
  totalsByFunction(functionOf) {
    const { ends, functions } = this.profile;
    const totals = this.totals();
    const sums = new Ledger(functions.length);
    const countedUntil = new Int32Array(functions.length);
    for (let node = 1; node < ends.length; node = totals.isEmpty(node) ? ends[node] : node + 1) {
      const index = functionOf(node);
      if (index < 0 || node < countedUntil[index]) continue;
      sums.add(index, totals, node);
      countedUntil[index] = ends[node];
    }
    return sums;
  }

  /** Those that are in any stack. */
  functions() {
    if (this.knownFunctions) return this.knownFunctions;
    const { functions, nodeFunctions, selfNodes, rows } = this.profile;
    const own = new Ledger(functions.length);
    for (let row = 0; row < rows.length; row++) {
      const index = this.amounts[row] === 0 ? -1 : nodeFunctions[selfNodes[rows.nodes[row]]];
      if (index >= 0) this.countRow(own, index, row);
    }
    const totals = this.totalsByFunction((node) => nodeFunctions[node]);
    return (this.knownFunctions = functions
      .filter(({ index }) => !totals.isEmpty(index))
      .map((code) => ({ code, self: own.at(code.index), total: totals.at(code.index) })));
  }

  /** With the amounts of the stacks in which each calls it, or is called by it. @param {Code} code @param {"callers" | "callees"} side */
  neighbours({ index }, side) {
    const { functions, nodeFunctions, parents } = this.profile;
    const sums = this.totalsByFunction(
      side === "callers"
        ? (node) => (nodeFunctions[node] === index ? nodeFunctions[parents[node]] : -1)
        : (node) => (nodeFunctions[parents[node]] === index ? nodeFunctions[node] : -1),
    );
    return functions
      .filter((code) => !sums.isEmpty(code.index))
      .map((code) => ({ code, total: sums.at(code.index) }))
      .sort((a, b) => b.total.now + b.total.before - a.total.now - a.total.before);
  }

  /** The share of the stacks that have one of the frames. @param {Uint8Array} marked By frame. */
  shareWithin(marked) {
    const { rows, facts } = this.profile;
    const within = this.profile.nodesWithin(marked);
    let sum = 0;
    for (let row = 0; row < rows.length; row++)
      if (within[rows.nodes[row]] && !facts.events[rows.events[row]].isBaseline) sum += this.amounts[row];
    return sum / this.whole.now;
  }

  /** Whether chance explains the change: the test of profile/sampling_noise.cpp. @param {Amounts} amounts */
  isNoise({ now, before, samples, samplesBefore }) {
    const { whole, profile } = this;
    let oldWeight = samplesBefore ? before / samplesBefore : whole.before / whole.samplesBefore || 1;
    let newWeight = samples ? now / samples : whole.now / whole.samples || 1;
    if (this.measure.unit === "bytes") {
      oldWeight = newWeight = Math.max(...profile.facts.events.map((event) => event.bytesPerSample));
      [samples, samplesBefore] = [now / newWeight, before / oldWeight];
    }
    const all = samples + samplesBefore;
    const expected = (all * oldWeight) / (oldWeight + newWeight);
    if (now === before || Math.abs(samples - expected) <= 0.5) return true;
    const seen = samples - Math.sign(samples - expected) / 2;
    const term = (/** @type {number} */ count, /** @type {number} */ mean) =>
      count > 0 ? count * Math.log(count / mean) : 0;
    return 2 * (term(seen, expected) + term(all - seen, all - expected)) < profile.facts.noiseLimit ** 2;
  }
}
