// What the page asks of the place that its samples are in: the page itself, or `sonde view`.

/**
 * @import {Measure, Problem} from "../model/packed.js"
 * @import {Code, Profile, Weights} from "../model/profile.js"
 *
 * @typedef {[from: number, to: number]} Span In nanoseconds from the first sample, and without its end.
 * @typedef {{time: number, period: number, row: number}} Mark One sample.
 * @typedef {{bars: Float64Array, marks: Mark[] | null}} Track Three amounts for each bar: running, waiting, and the part
 *   of those in a lit frame. There are marks only if they are no more than the bars.
 * @typedef {{window: Span, width: number, measure: Measure, lit: Uint8Array, tracks: number[][]}} TrackQuery Each track is
 *   a list of threads, in rising order.
 *
 * @typedef {{self: number, total: number}} Cost
 * @typedef {{name: string, binary: string}} Callee
 * @typedef {Cost & {number: number, text: string, calls: (Callee & {isInlined: boolean, total: number})[]}} SourceLine
 * @typedef {{path: string, isChanged: boolean, lines: SourceLine[]}} SourceFile
 * @typedef {Cost & {kind: "instruction" | "source" | "inline", depth: number, text: string, number: number,
 *                   offset?: number, isTarget?: boolean, jump?: number, callee?: Callee}} ListedLine
 * @typedef {{problems: Problem[], files?: SourceFile[], lines?: ListedLine[], copies?: (Cost & {name: string})[]}} CodeSide
 * @typedef {{code: Code, measure: Measure, range: Span | null, threads: number[], copy: number | null}} CodeQuery With a
 *   copy it asks for instructions, and else for source.
 *
 * @typedef {object} Source
 * @property {boolean} isLive
 * @property {() => Promise<Profile>} profile The same object until there is a newer one.
 * @property {(range: Span) => Span} snap The nearest range whose weights are known.
 * @property {(range: Span) => Promise<Weights>} weights
 * @property {(query: TrackQuery) => Promise<Track[]>} tracks
 * @property {(query: CodeQuery) => Promise<CodeSide[]>} code One for each recording, the baseline last.
 */

export class SourceError extends Error {
  /** @param {Problem} problem @param {boolean} isStale There is a newer profile, of which to ask again. */
  constructor(problem, isStale = false) {
    super(problem.what);
    this.problem = problem;
    this.isStale = isStale;
  }
}

/** @param {number} rows @returns {Weights} */
export function noWeights(rows) {
  return { samples: new Float64Array(rows), periods: new Float64Array(rows) };
}
