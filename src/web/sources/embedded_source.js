// The samples of a page that stands alone. It answers as sample_timeline.cpp does for `sonde view`.
import { unpack, unpackPeriod } from "../model/packed.js";
import { Profile } from "../model/profile.js";
import { noWeights } from "./source.js";

/**
 * @import {Packed} from "../model/packed.js"
 * @import {Source, Span, Track, TrackQuery} from "./source.js"
 * @typedef {{times: Float64Array, rows: Int32Array, samples: Float64Array, periods: Float64Array}} Entries One thread's, by
 *   time. Each is a sample, or else all of a row's samples in one slice.
 */

/** @implements {Source} */
export class EmbeddedSource {
  isLive = false;
  /** @type {Entries[] | null} */
  knownEntries = null;

  /** @param {Packed} packed */
  constructor(packed) {
    this.known = new Profile(packed);
    this.sliceLength = packed.isSliced ? packed.timeline.sliceLength : 0;
  }

  async profile() {
    return this.known;
  }

  entries() {
    const { facts, rows: known } = this.known;
    if (this.knownEntries) return this.knownEntries;
    const next = unpack(facts.times ?? "");
    return (this.knownEntries = facts.threads.map(() => {
      const length = next();
      const [times, samples, periods] = [0, 1, 2].map(() => new Float64Array(length));
      const rows = new Int32Array(length);
      for (let i = 0, time = this.sliceLength ? -facts.timeline.lead : 0; i < length; i++) {
        const step = next();
        times[i] = time += step * (this.sliceLength || 1);
        rows[i] = next() + (this.sliceLength && i > 0 && step === 0 ? rows[i - 1] : 0);
        samples[i] = this.sliceLength ? next() : 1;
        periods[i] = unpackPeriod(next(), samples[i], facts.events[known.events[rows[i]]]);
      }
      return { times, rows, samples, periods };
    }));
  }

  /** @param {Span} range @returns {Span} */
  snap([from, to]) {
    const { sliceLength: length } = this;
    const { lead } = this.known.facts.timeline;
    if (!length) return [from, to];
    return [
      Math.max(0, Math.floor((from + lead) / length) * length - lead),
      Math.ceil((to + lead) / length) * length - lead,
    ];
  }

  /**
   * A wait counts with the part of it that lies in the span.
   * @param {Span} span @param {number} thread @param {(entries: Entries, index: number, period: number) => void} visit
   */
  forEachIn([from, to], thread, visit) {
    const { facts, rows } = this.known;
    const entries = this.entries()[thread];
    const { times, periods } = entries;
    for (let i = 0; i < times.length && times[i] < to; i++) {
      if (this.sliceLength || !facts.events[rows.events[entries.rows[i]]].isWaiting) {
        if (times[i] + (this.sliceLength || 1) > from) visit(entries, i, periods[i]);
      } else if (times[i] + periods[i] > from) {
        visit(entries, i, Math.min(times[i] + periods[i], to) - Math.max(times[i], from));
      }
    }
  }

  /** @param {Span} range */
  async weights(range) {
    const weights = noWeights(this.known.rows.length);
    for (const thread of this.known.facts.threads.keys()) {
      this.forEachIn(range, thread, ({ rows, samples }, i, period) => {
        weights.samples[rows[i]] += samples[i];
        weights.periods[rows[i]] += period;
      });
    }
    return weights;
  }

  /** @param {TrackQuery} query */
  async tracks(query) {
    const isLit = this.known.nodesWithin(query.lit);
    return query.tracks.map((threads) => this.track(threads, query, isLit));
  }

  /** @param {number[]} threads @param {TrackQuery} query @param {Uint8Array} isLit By node. */
  track(threads, { window, width, measure }, isLit) {
    const { facts, rows } = this.known;
    const barsPerTime = width / (window[1] - window[0]);
    /** @type {Track} */
    const track = { bars: new Float64Array(3 * width), marks: this.sliceLength ? null : [] };
    /** @param {Entries} entries @param {number} i @param {number} period */
    const add = ({ times, rows: own, samples, periods }, i, period) => {
      const row = own[i];
      const rate = measure.rates[rows.events[row]];
      const amount = rate[0] * period + rate[1] * samples[i];
      if (amount === 0) return;
      if (track.marks?.length === width) track.marks = null;
      track.marks?.push({ time: times[i], period: periods[i], row });

      const start = ((this.sliceLength ? times[i] : Math.max(times[i], window[0])) - window[0]) * barsPerTime;
      const length = (this.sliceLength || (measure.unit === "nanoseconds" ? amount : 0)) * barsPerTime;
      const end = Math.min(start + length, width);
      const lane = facts.events[rows.events[row]].isWaiting ? 1 : 0;
      for (let bar = Math.floor(Math.max(0, Math.min(start, width - 1))); ; bar++) {
        const part = length === 0 ? amount : (amount * (Math.min(end, bar + 1) - Math.max(start, bar))) / length;
        track.bars[3 * bar + lane] += part;
        if (isLit[rows.nodes[row]]) track.bars[3 * bar + 2] += part;
        if (bar + 1 >= end) break;
      }
    };
    for (const thread of threads) this.forEachIn(window, thread, add);
    return track;
  }

  async code() {
    const why = "a file that is shared should carry no source code";
    return [{ problems: [{ what: "this page has no source or instructions", why, remedy: "sonde view shows them" }] }];
  }
}
