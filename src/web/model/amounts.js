// How much of the measure something has: now and, in a comparison, before.

/** @typedef {{now: number, before: number, samples: number, samplesBefore: number, waiting: number}} Amounts */

// The amounts of many things, without an object for each.
export class Ledger {
  static lanes = 5;

  /** @param {number} size */
  constructor(size) {
    this.numbers = new Float64Array(size * Ledger.lanes);
  }

  /** @param {number} index @param {Ledger} other @param {number} from */
  add(index, other, from) {
    const { numbers } = this;
    const more = other.numbers;
    for (let lane = 0; lane < 5; lane++) numbers[index * 5 + lane] += more[from * 5 + lane];
  }

  /** @param {number} index @param {number} amount @param {number} samples @param {import("./packed.js").RecordedEvent} event */
  count(index, amount, samples, event) {
    const { numbers } = this;
    const at = index * 5 + (event.isBaseline ? 1 : 0);
    numbers[at] += amount;
    numbers[at + 2] += samples;
    if (event.isWaiting && !event.isBaseline) numbers[at + 4] += amount;
  }

  /** @param {number} index */
  isEmpty(index) {
    return this.numbers[index * 5] === 0 && this.numbers[index * 5 + 1] === 0;
  }

  /** @param {number} index @returns {Amounts} */
  at(index) {
    const { numbers } = this;
    const at = index * 5;
    return {
      now: numbers[at],
      before: numbers[at + 1],
      samples: numbers[at + 2],
      samplesBefore: numbers[at + 3],
      waiting: numbers[at + 4],
    };
  }

  /** Adds each to all its ancestors, which must come before it. @param {Int32Array} parents @param {number} size */
  addUp(parents, size) {
    for (let node = size - 1; node > 0; node--) this.add(parents[node], this, node);
  }
}
