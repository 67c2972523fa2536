// Which source line of one recording is which of the other.

/**
 * @import {SourceFile, SourceLine} from "../sources/source.js"
 * @typedef {{now?: SourceLine, before?: SourceLine}} LinePair
 */

/** By the longest run of texts that both have in order. @param {SourceLine[]} now @param {SourceLine[]} before */
function pairByText(now, before) {
  const width = before.length + 1;
  const isSame = (/** @type {number} */ i, /** @type {number} */ j) => now[i].text.trim() === before[j].text.trim();
  const common = new Uint16Array((now.length + 1) * width);
  for (let i = now.length - 1; i >= 0; i--) {
    for (let j = before.length - 1, at = i * width + j; j >= 0; j--, at--)
      common[at] = isSame(i, j) ? common[at + width + 1] + 1 : Math.max(common[at + width], common[at + 1]);
  }
  /** @type {LinePair[]} */
  const pairs = [];
  for (let i = 0, j = 0; i < now.length || j < before.length;) {
    const [hasNow, hasBefore] = [i < now.length, j < before.length];
    if (hasNow && hasBefore && isSame(i, j)) pairs.push({ now: now[i++], before: before[j++] });
    else if (hasBefore && (!hasNow || common[i * width + j + 1] >= common[(i + 1) * width + j]))
      pairs.push({ before: before[j++] });
    else pairs.push({ now: now[i++] });
  }
  return pairs;
}

/** Null if the old source is gone, so that its lines cannot be placed. @param {SourceFile} now @param {SourceFile} before */
export function pairLines(now, before) {
  const mostCompared = 2_000_000;
  if (now.path === before.path && now.isChanged === before.isChanged) {
    /** @type {Map<number, LinePair>} */
    const pairs = new Map(now.lines.map((line) => [line.number, { now: line }]));
    for (const line of before.lines) pairs.set(line.number, { ...pairs.get(line.number), before: line });
    return [...pairs].sort(([a], [b]) => a - b).map(([, pair]) => pair);
  }
  const haveTexts = [now, before].every((file) => !file.isChanged && file.lines.some(({ text }) => text));
  return haveTexts && now.lines.length * before.lines.length <= mostCompared
    ? pairByText(now.lines, before.lines)
    : null;
}
