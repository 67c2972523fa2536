// The profile as page_data.cpp writes it. Its long lists are packed numbers:
//   frames  for each name: its binary, its kind, and whether it is inlined
//   nodes   for each but the first: how far back its parent is, and its frame
//   rows    how far on its node is, its thread and event as one number, its samples, and its period
//   times   for each thread: how many follow, and then each sample's or slice's place, row and weight

/**
 * @typedef {{what: string, why: string, remedy: string}} Problem
 * @typedef {{title: string, file: string, host: string, system: string, processor: string, wallTime: number,
 *            caveats: Problem[], codeCaveats: Problem[]}} Origin
 * @typedef {{name: string, pid: number, tid: number, commandLine: string, hardlyRan: boolean}} Thread
 * @typedef {{isWaiting: boolean, isBaseline: boolean, usualPeriod: number, bytesPerSample: number}} RecordedEvent
 * @typedef {"count" | "nanoseconds" | "bytes"} Unit
 * @typedef {{name: string, unit: Unit, rates: [perPeriod: number, perSample: number][]}} Measure
 * @typedef {{
 *   origin: Origin, baseline?: Origin, noiseLimit: number, heapLevels: number[],
 *   start: {measure: number, roots: string, hidesIdle: boolean},
 *   timeline: {slices: number, sliceLength: number, lead: number, length: number, first: string},
 *   events: RecordedEvent[], measures: Measure[], threads: Thread[], names: string[], binaries: string[],
 *   frames: string, nodeCount: number, nodes: string, rowCount: number, rows: string,
 *   isSliced?: boolean, times?: string}} Packed
 */

/** Gives the packed numbers one by one. @param {string} base64 */
export function unpack(base64) {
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

/** @param {number} packed @param {number} samples @param {RecordedEvent} event */
export function unpackPeriod(packed, samples, event) {
  return packed ? packed - 1 : samples * event.usualPeriod;
}
