// The flame graph, with its root on top.
import { colourOf } from "../widgets/cells.js";
import { make, part } from "../widgets/elements.js";
import { percent } from "../widgets/figures.js";
import { describeBox } from "./detail.js";

/**
 * @import {App} from "../app.js"
 * @import {Box} from "../model/box.js"
 * @import {Scene} from "../scene.js"
 * @typedef {{boxes: Box[], isSliver: boolean, depth: number, left: number, width: number}} Tile A sliver has the
 *   siblings that are too narrow to draw, and any other one box.
 */

const flameRowHeight = 20;
const leastFlameWidth = 3;

/** By depth. @param {Box} zoomed @param {number} whole The width in pixels. */
function layOutFlames(zoomed, whole) {
  const scale = whole / zoomed.width;
  if (!Number.isFinite(scale)) return [];
  /** @type {Tile[]} */
  const tiles = zoomed
    .path()
    .map((box) => ({ boxes: [box], isSliver: false, depth: box.depth, left: 0, width: whole }));
  for (let at = tiles.length - 1; at < tiles.length; at++) {
    if (tiles[at].isSliver) continue;
    const children = tiles[at].boxes[0].children();
    const depth = tiles[at].depth + 1;
    let { left } = tiles[at];
    let drawn = 0;
    for (; drawn < children.length && children[drawn].width * scale >= leastFlameWidth; drawn++) {
      tiles.push({ boxes: [children[drawn]], isSliver: false, depth, left, width: children[drawn].width * scale });
      left += children[drawn].width * scale;
    }
    // Left blank, they would look like time in the caller itself.
    const boxes = children.slice(drawn);
    const width = boxes.reduce((sum, box) => sum + box.width * scale, 0);
    if (boxes.length > 0) tiles.push({ boxes, isSliver: true, depth, left, width });
  }
  return tiles;
}

export class FlameView {
  element = part("flame-view");
  entry = part("graph");
  /** @type {WeakMap<EventTarget, Box>} */
  boxes = new WeakMap();
  /** The zoom and cursor that were last brought into sight. */
  revealed = "";

  /** @param {App} app */
  constructor(app) {
    this.address = app.address;
  }

  /** @param {Scene} scene */
  draw(scene) {
    const { entry: graph, address } = this;
    const { state, memory } = scene;
    const root = scene.root();
    const zoomed = root.find(state.zoom);
    const width = graph.clientWidth;
    const tiles = memory.of("flames", [zoomed, width], () => layOutFlames(zoomed, width));
    const wanted = root.find(state.cursor);
    const cursor = tiles.some((tile) => !tile.isSliver && tile.boxes[0] === wanted) ? wanted : zoomed;
    part("flames").style.height = `${((tiles.at(-1)?.depth ?? -1) + 1) * flameRowHeight}px`;
    this.reveal(zoomed, cursor);
    const fill = () => this.fill(scene, tiles, zoomed, cursor);
    fill();
    if (state.view === "flame" && (!scene.chosen || scene.profile.frames[cursor.frame].code === scene.chosen))
      describeBox(scene, cursor);

    const boxAt = (/** @type {Event} */ { target }) => (target ? this.boxes.get(target) : undefined);
    graph.onscroll = fill;
    graph.onmouseover = (event) => describeBox(scene, boxAt(event) ?? cursor);
    graph.onmouseleave = () => describeBox(scene, cursor);
    graph.onclick = (event) => {
      const box = boxAt(event);
      if (box) address.set({ ...FlameView.at(scene, box), zoom: box.address() });
    };
    graph.onkeydown = (event) => {
      if (!event.altKey && this.press(scene, event.key, tiles, zoomed, cursor)) event.preventDefault();
    };
  }

  /** The state with the cursor there. @param {Scene} scene @param {Box} box */
  static at({ profile }, box) {
    return { cursor: box.address(), function: profile.frames[box.frame].code?.key ?? "" };
  }

  /** A frame that is zoomed to goes near the top, since what matters is below it. @param {Box} zoomed @param {Box} cursor */
  reveal(zoomed, cursor) {
    const graph = this.entry;
    const [oldZoom, oldCursor] = this.revealed.split(" ");
    this.revealed = `${zoomed.address()} ${cursor.address()}`;
    const zoomTop = zoomed.depth * flameRowHeight;
    if (
      oldZoom !== zoomed.address() &&
      (zoomTop < graph.scrollTop || zoomTop > graph.scrollTop + graph.clientHeight / 2)
    )
      graph.scrollTop = zoomTop - 3 * flameRowHeight;
    const top = cursor.depth * flameRowHeight;
    if (oldCursor !== cursor.address())
      graph.scrollTop = Math.min(top, Math.max(graph.scrollTop, top + flameRowHeight - graph.clientHeight));
  }

  /** Makes the rows that are in sight. @param {Scene} scene @param {Tile[]} tiles @param {Box} zoomed @param {Box} cursor */
  fill(scene, tiles, zoomed, cursor) {
    const { scrollTop, clientHeight } = this.entry;
    const { tree, inverted } = zoomed.outlook;
    const lit = scene.lit();
    const reached = scene.memory.of("reached", [tree, inverted, lit], () => tree.reaches(lit, inverted));
    const elements = document.createDocumentFragment();
    for (const { boxes, isSliver, depth, left, width } of tiles) {
      const top = depth * flameRowHeight;
      if (top < scrollTop - 3 * flameRowHeight || top > scrollTop + clientHeight + 2 * flameRowHeight) continue;
      const hasMatch = isSliver && boxes.some((box) => box.nodes.some((node) => reached[node]));
      if (isSliver && !hasMatch && width < leastFlameWidth) continue;
      const element = isSliver
        ? make("div", hasMatch ? "slivers match" : "slivers")
        : this.makeFrame(scene, boxes[0], width);
      if (depth < zoomed.depth) element.classList.add("above");
      if (!isSliver && boxes[0] === cursor) element.id = "flame-cursor";
      element.style.top = `${top}px`;
      element.style.left = `${Math.round(left)}px`;
      element.style.width = `${Math.max(1, Math.round(left + width) - Math.round(left))}px`;
      this.boxes.set(element, boxes.find((box) => hasMatch && box.nodes.some((node) => reached[node])) ?? boxes[0]);
      elements.append(element);
    }
    part("flames").replaceChildren(elements);
  }

  /** @param {Scene} scene @param {Box} box @param {number} width */
  makeFrame(scene, box, width) {
    const { frames, names, isComparison } = scene.profile;
    const frame = frames[box.frame];
    const { waiting, now } = box.total;
    const classes = [
      "frame",
      frame.kind,
      frame.isInlined && "inlined",
      waiting > 0 && frame.kind !== "waiting" && !isComparison && "waits",
      scene.search.marked[box.frame] && "match",
      frame.code && frame.code === scene.chosen && "chosen",
    ];
    const element = make(
      "div",
      classes.filter(Boolean).join(" "),
      width >= 24 ? names.fitted(frame, Math.floor((width - 6) / 6.7)) : "",
    );
    element.style.cssText = `--fill:var(--${colourOf(scene, frame, box.total)});--part:${percent(waiting / now)};`;
    return Object.assign(element, { title: frame.name, role: "treeitem", ariaLevel: `${box.depth + 1}` });
  }

  /** Returns whether the key means anything here. @param {Scene} scene @param {string} key @param {Tile[]} tiles @param {Box} zoomed @param {Box} cursor */
  press(scene, key, tiles, zoomed, cursor) {
    const siblings = cursor.parent?.children() ?? [];
    /** @type {Record<string, () => Box | null | undefined>} */
    const moves = {
      ArrowUp: () => cursor.parent,
      ArrowDown: () => zoomed.path()[cursor.depth + 1] ?? cursor.children()[0],
      ArrowLeft: () => siblings[siblings.indexOf(cursor) - 1],
      ArrowRight: () => siblings[siblings.indexOf(cursor) + 1],
      Enter: () => cursor,
      Backspace: () => zoomed.parent,
    };
    if (!Object.hasOwn(moves, key)) return false;
    const box = moves[key]();
    if (!box) return true;
    const isDrawn = tiles.some((tile) => !tile.isSliver && tile.boxes[0] === box);
    if (key.startsWith("Arrow") && isDrawn) this.address.set(FlameView.at(scene, box), "cursor");
    else this.address.set({ ...FlameView.at(scene, box), zoom: box.address() });
    return true;
  }
}
