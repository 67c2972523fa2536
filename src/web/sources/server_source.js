// Asks `sonde view`, whose page_service.cpp answers. The samples stay there, so the page does not grow with them.
import { unpack } from "../model/packed.js";
import { Profile } from "../model/profile.js";
import { SourceError, noWeights } from "./source.js";

/** @import {CodeQuery, CodeSide, Source, Span, Track, TrackQuery} from "./source.js" */

/** @implements {Source} */
export class ServerSource {
  isLive = false;
  version = 0;
  /** @type {Profile | null} */
  known = null;

  /** @param {string} path @param {Record<string, string | number>} fields */
  async ask(path, fields) {
    const body = new URLSearchParams({ version: `${this.version}`, .../** @type {Record<string, string>} */ (fields) });
    const response = await fetch(path, { method: "POST", body }).catch(() => null);
    if (!response || response.status === 403) {
      throw new SourceError({
        what: "sonde view has stopped",
        why: "",
        remedy: "start it again, and open its new address",
      });
    }
    if (!response.ok) throw new SourceError((await response.json())[0], response.status === 409);
    return response.json();
  }

  async profile() {
    const answer = await this.ask("profile", {});
    if (!this.known || answer.version !== this.version) this.known = new Profile(answer);
    this.version = answer.version;
    this.isLive = answer.isLive;
    return this.known;
  }

  /** @param {Span} range */
  snap(range) {
    return range;
  }

  /** @param {Span} range */
  async weights([from, to]) {
    const next = unpack((await this.ask("weights", { from, to })).weights);
    const weights = noWeights(this.known?.rows.length ?? 0);
    for (let row = 0; row < weights.samples.length; row++) {
      weights.samples[row] = next();
      if (weights.samples[row]) weights.periods[row] = next();
    }
    return weights;
  }

  /** @param {TrackQuery} query @returns {Promise<Track[]>} */
  async tracks({ window: [from, to], width, measure, lit, tracks }) {
    /** @type {{tracks: {bars: string, markCount: number, marks?: string}[]}} */
    const answer = await this.ask("tracks", {
      from,
      to,
      width,
      measure: this.indexOf(measure),
      lit: [...lit.keys()].filter((frame) => lit[frame]).join(),
      tracks: tracks.join(";"),
    });
    return answer.tracks.map(({ bars, markCount, marks }) => {
      const next = unpack(marks ?? "");
      const nextMark = () => ({ time: next(), period: next(), row: next() });
      return {
        bars: new Float64Array(3 * width).map(unpack(bars)),
        marks: marks === undefined ? null : Array.from({ length: markCount }, nextMark),
      };
    });
  }

  /** @param {CodeQuery} query @returns {Promise<CodeSide[]>} */
  async code({ code, measure, range, threads, copy }) {
    const { sides } = await this.ask("code", {
      frames: code.frames.toSorted((a, b) => a - b).join(),
      measure: this.indexOf(measure),
      threads: threads.join(),
      ...(range && { from: range[0], to: range[1] }),
      ...(copy !== null && { copy }),
    });
    const problem = {
      what: "folded stacks have no source lines",
      why: "",
      remedy: "give sonde view the recording itself",
    };
    return sides.length > 0 ? sides : [{ problems: [problem] }];
  }

  /** @param {import("../model/packed.js").Measure} measure */
  indexOf(measure) {
    return this.known?.facts.measures.indexOf(measure) ?? 0;
  }
}
