// Turns the server's account of a function's code into the rows of one listing.
import { pairLines } from "./line_pairing.js";

/**
 * @import {Callee, CodeSide, Cost, SourceFile} from "../sources/source.js"
 * @import {LinePair} from "./line_pairing.js"
 * @typedef {object} CodeRow
 * @property {"heading" | "gap" | "line" | "removed" | "added" | "call" | "inlined" | "instruction" | "source" | "inline"} kind
 * @property {string} text
 * @property {string} [place] A line's number, or an instruction's offset.
 * @property {number} [depth] How far to indent it, in characters.
 * @property {Cost} [now]
 * @property {Cost} [before]
 * @property {Callee} [callee]
 * @property {number} [jump] The row that it jumps to.
 * @property {boolean} [isTarget]
 */

/** @param {LinePair} pair @returns {CodeRow[]} */
function callRows({ now, before }) {
  const depth = /^ */.exec((now ?? before)?.text ?? "")?.[0].length;
  /** @type {Map<string, CodeRow>} */
  const rows = new Map();
  for (const [side, line] of /** @type {const} */ ([
    ["now", now],
    ["before", before],
  ])) {
    for (const callee of line?.calls ?? []) {
      const key = `${callee.isInlined} ${callee.name}`;
      const row = rows.get(key) ?? { kind: callee.isInlined ? "inlined" : "call", text: callee.name, depth, callee };
      rows.set(key, { ...row, [side]: { self: 0, total: (row[side]?.total ?? 0) + callee.total } });
    }
  }
  return [...rows.values()];
}

/** @param {string} title @param {LinePair[]} pairs @param {boolean} marksChanges @returns {CodeRow[]} */
function fileRows(title, pairs, marksChanges) {
  const last = { now: 0, before: 0 };
  const rows = pairs.flatMap((pair) => {
    const side = pair.now ? "now" : "before";
    const { number, text } = pair[side] ?? { number: 0, text: "" };
    const hasGap = last[side] > 0 && text !== "" && number > last[side] + 1;
    last.now = pair.now?.number ?? last.now;
    last.before = pair.before?.number ?? last.before;
    /** @type {CodeRow} */
    const row = {
      kind: !marksChanges || (pair.now && pair.before) ? "line" : pair.now ? "added" : "removed",
      text: number === 0 ? "(no line is known)" : text,
      place: number ? `${number}` : "",
      ...pair,
    };
    return [...(hasGap ? [/** @type {CodeRow} */ ({ kind: "gap", text: "⋯" })] : []), row, ...callRows(pair)];
  });
  return title ? [{ kind: "heading", text: title }, ...rows] : rows;
}

/** @param {CodeSide[]} sides */
export function sourceRows([now, before]) {
  const base = (/** @type {SourceFile} */ { path }) => path.slice(path.lastIndexOf("/") + 1);
  const left = new Set(before?.files);
  const rows = (now.files ?? []).flatMap((file, _, all) => {
    const old = [...left].find((each) => base(each) === base(file) || (all.length === 1 && left.size === 1));
    const pairs = old && pairLines(file, old);
    if (!old || !pairs)
      return fileRows(
        (before ? "After: " : "") + file.path,
        file.lines.map((line) => ({ now: line })),
        false,
      );
    left.delete(old);
    return fileRows(old.path === file.path ? file.path : `${old.path} → ${file.path}`, pairs, old.path !== file.path);
  });
  // The text at that path is no longer what the old lines were.
  const oldRows = [...left].flatMap(({ path, lines, isChanged }) => {
    const kept = isChanged ? lines.filter(({ total }) => total > 0).map((line) => ({ ...line, text: "" })) : lines;
    return fileRows(
      `Before: ${path}`,
      kept.map((line) => ({ before: line })),
      false,
    );
  });
  return [...rows, ...oldRows];
}

/** @param {CodeSide[]} sides */
export function instructionRows(sides) {
  /** @type {CodeRow[]} */
  const rows = [];
  sides.forEach(({ lines = [] }, side) => {
    if (sides.length > 1 && lines.length > 0) rows.push({ kind: "heading", text: side ? "Before" : "After" });
    const first = rows.length;
    for (const line of lines) {
      const { kind, text, callee, isTarget, offset, jump } = line;
      const place = offset?.toString(16) ?? (kind === "source" ? `${line.number}` : "");
      const row = {
        kind,
        text: kind === "source" ? text.trim() : text,
        place,
        callee,
        isTarget,
        depth: kind === "instruction" ? 0 : line.depth,
      };
      rows.push({ ...row, jump: jump === undefined ? jump : first + jump, [side ? "before" : "now"]: line });
    }
  });
  return rows;
}
