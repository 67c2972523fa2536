// A track for each process and thread, which zooms down to single samples.
import { aboutTask, tickedText } from "../model/tasks.js";
import { parseSpan, spanText } from "../state.js";
import { make, part } from "../widgets/elements.js";
import { amountText, counted, joinFacts, timeText } from "../widgets/figures.js";
import { RowList } from "../widgets/row_list.js";
import {
  barsIn,
  dragRange,
  paintTrack,
  placeSpan,
  steppedRange,
  tallestBar,
  timeAt,
  trackColours,
} from "../widgets/track.js";
import { showDetail } from "./detail.js";

/**
 * @import {App} from "../app.js"
 * @import {Task} from "../model/tasks.js"
 * @import {Scene} from "../scene.js"
 * @import {Mark, Span, Track} from "../sources/source.js"
 * @typedef {{key: string, name: string, about: string, tasks: Task[], threads: number[], isNested: boolean}} Lane
 */

/** By process, in the order of their ids. One with several threads has a lane of its own above theirs. @param {Task[]} tasks */
function listLanes(tasks) {
  const processes = Map.groupBy(
    tasks.toSorted((a, b) => a.pid - b.pid || a.tid - b.tid),
    ({ pid }) => pid,
  );
  return [...processes].flatMap(([pid, own]) => {
    /** @type {Lane[]} */
    const lanes = own.map((task) => ({ ...task, about: aboutTask(task), tasks: [task], isNested: own.length > 1 }));
    if (own.length === 1) return lanes;
    const about = `${pid}  ${counted(own.length, "thread")}`;
    const threads = own.flatMap((task) => task.threads).sort((a, b) => a - b);
    return [{ key: `process ${pid}`, name: own[0].name, about, tasks: own, threads, isNested: false }, ...lanes];
  });
}

export class TimelineView {
  static laneHeight = 26;
  static shortestWindow = 1000;
  element = part("timeline-view");
  list = new RowList(part("tracks"), TimelineView.laneHeight);
  /** Lies over the lanes' canvases. */
  area = part("track-area");
  /** @type {Map<string, {canvas: HTMLCanvasElement, track?: Track}>} The lanes in sight, by key. */
  painted = new Map();

  /** @param {App} app */
  constructor(app) {
    this.app = app;
    this.address = app.address;
    this.entry = this.list.element;
  }

  /** @param {Scene} scene */
  draw(scene) {
    const { profile, tasks, state } = scene;
    const lanes = scene.memory.of("lanes", [tasks.listed], () => (profile.hasTimeline ? listLanes(tasks.listed) : []));
    const window = parseSpan(state.window) ?? scene.wholeTime;
    this.element.style.setProperty("--lanes", `${lanes.length}`);
    this.list.show({
      columns: [
        { title: "", width: "var(--label-width)" },
        { title: "", width: "1fr" },
      ],
      count: lanes.length,
      cursor: Math.min(Math.max(0, this.list.rows.cursor), lanes.length - 1),
      empty: profile.hasTimeline
        ? "No thread passes the filter."
        : "There is no timeline: comparisons and folded stacks have no times.",
      cells: (index, row) => this.cells(scene, lanes[index], row),
      made: (first, end) => this.app.later("tracks", () => this.paint(scene, lanes.slice(first, end), window)),
      open: (index) => this.chooseLane(scene, lanes[index]),
      press: (key, index, event) => this.press(scene, lanes[index], window, event),
    });
    this.area.style.right = `${this.list.element.offsetWidth - this.list.element.clientWidth}px`;
    placeSpan(part("track-range"), scene.range, window);
    this.drawRuler(profile.hasTimeline ? window : null);
    this.listen(scene, lanes, window);
  }

  /** @param {Scene} scene @param {Lane} lane @param {HTMLElement} row */
  cells({ tasks }, lane, row) {
    if (!this.painted.has(lane.key)) this.painted.set(lane.key, { canvas: make("canvas") });
    row.classList.toggle("unticked", !lane.tasks.some((task) => tasks.ticked.has(task)));
    const label = make(
      "span",
      lane.isNested ? "lane nested" : "lane",
      lane.name,
      " ",
      make("span", "about", lane.about),
    );
    label.title = `${lane.name} ${lane.about}\nDouble-click to show only this`;
    return [label, make("span", "", this.painted.get(lane.key)?.canvas ?? "")];
  }

  /** @param {Scene} scene @param {Lane[]} lanes @param {Span} window */
  async paint(scene, lanes, window) {
    if (lanes.length === 0) return;
    const { measure } = scene;
    const width = this.area.clientWidth;
    const query = {
      window,
      width: barsIn(width),
      measure,
      lit: scene.lit(),
      tracks: lanes.map((lane) => lane.threads),
    };
    const tracks = await scene.memory.of(
      "tracks",
      [measure, query.lit, `${window} ${width} ${query.tracks.join(";")}`],
      () => scene.source.tracks(query),
    );
    // A thread fills its lane if it runs all the time. Other measures go by the busiest.
    const ofOneThread =
      measure.unit === "nanoseconds"
        ? (window[1] - window[0]) / query.width
        : Math.max(...tracks.filter((_, i) => lanes[i].tasks.length === 1).map(tallestBar));
    const look = { window, width, height: TimelineView.laneHeight - 4, colours: trackColours(this.area) };
    const old = this.painted;
    this.painted = new Map();
    lanes.forEach(({ key, tasks }, i) => {
      const canvas = old.get(key)?.canvas ?? make("canvas");
      const fullBar = tasks.length > 1 ? Math.max(ofOneThread, tallestBar(tracks[i])) : ofOneThread;
      this.painted.set(key, { canvas, track: tracks[i] });
      paintTrack(canvas, scene, tracks[i], { ...look, fullBar });
    });
  }

  /** @param {Span | null} window */
  drawRuler(window) {
    const [from, to] = window ?? [0, 0];
    const least = ((to - from) * 110) / Math.max(110, this.area.clientWidth);
    const step = [1, 2, 5, 10]
      .map((factor) => factor * 10 ** Math.floor(Math.log10(least)))
      .find((each) => each >= least);
    const ticks = [];
    for (
      let time = step ? Math.ceil(from / step) * step : to;
      step && time < to - least / 2 && ticks.length < 100;
      time += step
    ) {
      ticks.push(make("span", "", timeText(time, step)));
      ticks[ticks.length - 1].style.left = `${(100 * (time - from)) / (to - from)}%`;
    }
    part("ruler").replaceChildren(...ticks);
  }

  /** @param {Scene} scene @param {Lane[]} lanes @param {Span} window */
  listen(scene, lanes, window) {
    const { body } = this.list;
    const isOnTrack = (/** @type {MouseEvent} */ event) => event.clientX >= this.area.getBoundingClientRect().left;
    const laneAt = (/** @type {MouseEvent} */ event) => lanes[this.list.indexAt(event)];
    const markAt = (/** @type {MouseEvent} */ event) =>
      isOnTrack(event) ? this.findMark(scene, laneAt(event), timeAt(event, this.area, window), window) : undefined;
    body.onpointerdown = async (event) => {
      if (event.button !== 0 || !isOnTrack(event)) return;
      const mark = markAt(event);
      const range = await dragRange(event, part("track-range"), window);
      if (range || !mark) this.address.set({ range });
      else this.chooseMark(scene, laneAt(event), mark);
    };
    body.onpointermove = (event) => {
      const mark = markAt(event);
      if (mark) TimelineView.describeMark(scene, mark);
    };
    body.onwheel = (event) => {
      const sideways = event.shiftKey
        ? event.deltaX || event.deltaY
        : Math.abs(event.deltaX) > Math.abs(event.deltaY)
          ? event.deltaX
          : 0;
      if (!event.ctrlKey && !event.metaKey && !sideways) return;
      event.preventDefault();
      if (sideways) this.changeWindow(scene, 1, 0.5, sideways / this.area.clientWidth);
      else this.changeWindow(scene, 1.005 ** event.deltaY, timeAt(event, this.area, [0, 1]));
    };
    part("zoom-in").onclick = () => this.zoomIn(scene);
    part("zoom-out").onclick = () => this.changeWindow(scene, 3, 0.5);
  }

  /** @param {Scene} scene @param {Lane | undefined} lane @param {number} time @param {Span} window */
  findMark(scene, lane, time, [from, to]) {
    const reach = (4 * (to - from)) / this.area.clientWidth;
    const marks = (lane && this.painted.get(lane.key)?.track?.marks) ?? [];
    const isAround = (/** @type {Mark} */ mark) => mark.time <= time && time < TimelineView.endOf(scene, mark);
    return marks.find((mark) => Math.abs(mark.time - time) < reach) ?? marks.find(isAround);
  }

  /** @param {Scene} scene @param {Mark} mark */
  static endOf({ profile: { facts, rows } }, { time, period, row }) {
    return time + (facts.events[rows.events[row]].isWaiting ? Math.max(period, 1) : 1);
  }

  /** @param {Scene} scene @param {Mark} mark */
  static describeMark(scene, mark) {
    const { frames, nodeFrames, parents, selfNodes, rows, names } = scene.profile;
    const stack = [];
    for (let node = selfNodes[rows.nodes[mark.row]]; node > 0 && stack.length < 12; node = parents[node])
      stack.push(names.short(frames[nodeFrames[node]]).leaf);
    const length = TimelineView.endOf(scene, mark) - mark.time;
    const what = length > 1 ? `a wait of ${amountText(length, "nanoseconds")}` : "a sample";
    showDetail(stack.join(" ← "), joinFacts([`${what} at ${timeText(mark.time, 1000)}`, "click to show only this"]));
  }

  /** @param {Scene} scene @param {Lane} lane @param {Mark} mark */
  chooseMark(scene, lane, mark) {
    const threads = tickedText(scene.profile.tasks, new Set(lane.tasks));
    this.address.set({ threads, range: spanText(mark.time, TimelineView.endOf(scene, mark)), zoom: "" }, "sample");
  }

  /** Only it, or all again. @param {Scene} scene @param {Lane} lane */
  chooseLane({ profile, state }, lane) {
    const threads = tickedText(profile.tasks, new Set(lane.tasks));
    this.address.set({ threads: threads === state.threads ? "" : threads });
  }

  /** @param {Scene} scene @param {number} factor @param {number} pivot The share of the window that stays in place. */
  changeWindow({ wholeTime }, factor, pivot, shift = 0) {
    const [from, to] = parseSpan(this.address.state.window) ?? wholeTime;
    const length = Math.max(TimelineView.shortestWindow, (to - from) * factor);
    const start = Math.max(0, Math.min(from + (to - from - length) * pivot + length * shift, wholeTime[1] - length));
    this.address.set({ window: length >= wholeTime[1] ? "" : spanText(start, start + length) }, "window");
  }

  /** To the range, and from then on towards its middle. @param {Scene} scene */
  zoomIn(scene) {
    const [from, to] = parseSpan(this.address.state.window) ?? scene.wholeTime;
    const [start, end] = scene.range && scene.range[0] >= from && scene.range[1] <= to ? scene.range : [from, to];
    const share = (end - start) / (to - from);
    const factor = share < 0.8 && end - start > 1 ? 1.1 * share : 1 / 3;
    this.changeWindow(scene, factor, 0.5, (((start + end) / 2 - from) / (to - from) - 0.5) / factor);
  }

  /** @param {Scene} scene @param {Lane} lane @param {Span} window @param {KeyboardEvent} event */
  press(scene, lane, window, event) {
    const { key } = event;
    if (key === "+" || key === "=") this.zoomIn(scene);
    else if (key === "-") this.changeWindow(scene, 3, 0.5);
    else if (key === "[" || key === "]") this.changeWindow(scene, 1, 0.5, key === "]" ? 0.5 : -0.5);
    else if (key === "ArrowLeft" || key === "ArrowRight")
      this.address.set({ range: steppedRange(scene.range, window, event) }, "range");
    else if (key === "," || key === ".") this.stepToMark(scene, lane, key === ".");
    else if (key === "Escape") this.address.set({ range: "", window: "", threads: "" });
    else return false;
    return true;
  }

  /** @param {Scene} scene @param {Lane} lane @param {boolean} isForward */
  stepToMark(scene, lane, isForward) {
    const marks = this.painted.get(lane.key)?.track?.marks?.toSorted((a, b) => a.time - b.time);
    const time = scene.range?.[0] ?? (isForward ? -1 : Infinity);
    const mark = isForward ? marks?.find((each) => each.time > time) : marks?.findLast((each) => each.time < time);
    if (mark) this.chooseMark(scene, lane, mark);
    else if (scene.profile.facts.isSliced)
      showDetail("", "This file has slices of time. sonde view shows single samples.");
    else showDetail("", marks ? "No further sample is in sight." : "Zoom in with + to reach single samples.");
  }
}
