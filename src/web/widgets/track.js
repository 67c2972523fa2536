// What the overview and the timeline's tracks share: painting samples over time, and dragging out a range.
import { spanText } from "../state.js";

/**
 * @import {Scene} from "../scene.js"
 * @import {Span, Track} from "../sources/source.js"
 */

/** @param {number} pixels */
export function barsIn(pixels) {
  return Math.max(1, Math.min(4096, Math.floor(pixels / 2)));
}

/** A canvas cannot use the style's variables. @param {HTMLElement} element @returns {Record<string, string>} */
export function trackColours(element) {
  const colours = ["running", "waiting", "lit"].map((name) => {
    element.style.outlineColor = `var(--${name})`;
    return [name, getComputedStyle(element).outlineColor];
  });
  element.style.outlineColor = "";
  return Object.fromEntries(colours);
}

/** @param {Track} track */
export function tallestBar({ bars }) {
  let most = 0;
  for (let at = 0; at < bars.length; at += 3) most = Math.max(most, bars[at] + bars[at + 1]);
  return most;
}

/**
 * @param {HTMLCanvasElement} canvas @param {Scene} scene @param {Track} track
 * @param {{window: Span, width: number, height: number, fullBar: number, colours: Record<string, string>}} look
 */
export function paintTrack(canvas, scene, { bars, marks }, { window: [from, to], width, height, fullBar, colours }) {
  const pen = canvas.getContext("2d");
  if (!pen) return;
  [canvas.width, canvas.height] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  /** Each number is a share of the canvas. @param {string} colour @param {number[]} box */
  const fill = (colour, ...[left, right, bottom, top]) => {
    if (top <= bottom) return;
    const [x, y] = [Math.round(left * canvas.width), Math.floor((1 - Math.min(top, 1)) * canvas.height)];
    pen.fillStyle = colours[colour];
    pen.fillRect(x, y, Math.max(1, Math.round(right * canvas.width) - x), Math.ceil((1 - bottom) * canvas.height) - y);
  };

  const count = bars.length / 3;
  const { facts, rows } = scene.profile;
  const isSparse = marks && marks.length * 3 < count;
  canvas.dataset.marks = isSparse ? `${marks.length}` : "";
  if (!isSparse) {
    for (let bar = 0; bar < count; bar++) {
      const [running, waiting, lit] = [0, 1, 2].map((lane) => bars[3 * bar + lane] / fullBar);
      fill("waiting", bar / count, (bar + 1) / count, running, running + waiting);
      fill("running", bar / count, (bar + 1) / count, 0, running);
      fill("lit", bar / count, (bar + 1) / count, 0, lit);
    }
    return;
  }
  const isLit = scene.memory.of("lit nodes", [scene.lit()], () => scene.profile.nodesWithin(scene.lit()));
  for (const { time, period, row } of marks) {
    const { isWaiting } = facts.events[rows.events[row]];
    const left = (time - from) / (to - from);
    const right = isWaiting ? left + period / (to - from) - 1 / width : left + 3 / width;
    const colour = isLit[rows.nodes[row]] ? "lit" : isWaiting ? "waiting" : "running";
    fill(colour, Math.max(0, left), Math.min(1, right), 0, isWaiting ? 0.5 : 1);
  }
}

/** Lays an element over the part of its parent that the span takes up. @param {HTMLElement} element @param {Span | null} span @param {Span} window */
export function placeSpan(element, span, [from, to]) {
  element.hidden = !span || span[1] <= from || span[0] >= to;
  if (!span) return;
  const [left, right] = span.map((time) => Math.max(0, Math.min(1, (time - from) / (to - from))));
  element.style.left = `${100 * left}%`;
  element.style.width = `${100 * (right - left)}%`;
}

/** @param {MouseEvent} event @param {HTMLElement} area @param {Span} window */
export function timeAt({ clientX }, area, [from, to]) {
  const { left, width } = area.getBoundingClientRect();
  return from + Math.max(0, Math.min(1, (clientX - left) / width)) * (to - from);
}

/**
 * Follows the pointer until its button is let go. Gives the range as the state has it, or "" for a mere click.
 * @param {PointerEvent} start @param {HTMLElement} shade It shows the range within its parent. @param {Span} window
 * @returns {Promise<string>}
 */
export function dragRange(start, shade, window) {
  const area = shade.parentElement ?? shade;
  const spanTo = (/** @type {PointerEvent} */ event) =>
    /** @type {Span} */ ([start, event].map((each) => timeAt(each, area, window)).sort((a, b) => a - b));
  const done = new AbortController();
  const isClick = (/** @type {PointerEvent} */ event) => Math.abs(event.clientX - start.clientX) < 3;
  addEventListener("pointermove", (event) => isClick(event) || placeSpan(shade, spanTo(event), window), done);
  return new Promise((resolve) => {
    const finish = (/** @type {PointerEvent} */ event) => {
      done.abort();
      resolve(isClick(event) ? "" : spanText(...spanTo(event)));
    };
    addEventListener("pointerup", finish, done);
  });
}

/** Moves a range, or resizes it, by one key. @param {Span | null} range @param {Span} window @param {KeyboardEvent} event */
export function steppedRange(range, [first, last], { key, shiftKey }) {
  const direction = key === "ArrowRight" ? 1 : -1;
  const tenth = (last - first) / 10;
  if (!range || range[1] <= first || range[0] >= last) return spanText(first, first + tenth);
  const [from, to] = range;
  if (shiftKey)
    return spanText(from, Math.min(last, direction > 0 ? to + tenth / 2 : Math.max(to - tenth / 2, (from + to) / 2)));
  const step = Math.max(first - from, Math.min(direction * (to - from), last - to));
  return spanText(from + step, to + step);
}
