// The strip above every view: all the chosen threads over the whole time, in which a range is selected.
import { parseSpan } from "../state.js";
import { part, typedPart } from "../widgets/elements.js";
import { amountText, timeText } from "../widgets/figures.js";
import { barsIn, dragRange, paintTrack, placeSpan, steppedRange, tallestBar, trackColours } from "../widgets/track.js";

/**
 * @import {Scene} from "../scene.js"
 * @import {Address} from "../state.js"
 */

export class Overview {
  strip = part("overview");

  /** @param {Address} address */
  constructor(address) {
    this.address = address;
    part("whole-time").onclick = () => {
      address.set({ range: "" });
      this.strip.focus();
    };
  }

  /** All but the samples, which may have to be fetched. @param {Scene} scene */
  draw(scene) {
    const { profile, range, wholeTime, state } = scene;
    part("time").hidden = !profile.hasTimeline;
    this.strip.onpointerdown = async (event) =>
      this.address.set({ range: await dragRange(event, part("overview-range"), wholeTime) });
    this.strip.onkeydown = (event) => {
      if (event.altKey || !["ArrowLeft", "ArrowRight", "Escape"].includes(event.key)) return;
      event.preventDefault();
      this.address.set({ range: event.key === "Escape" ? "" : steppedRange(range, wholeTime, event) }, "range");
    };
    placeSpan(part("overview-range"), range, wholeTime);
    placeSpan(part("overview-window"), state.view === "timeline" ? parseSpan(state.window) : null, wholeTime);
    part("length").textContent = amountText(profile.facts.timeline.length, "nanoseconds");
    part("whole-time").hidden = !range;
    part("range").textContent = Overview.describe(scene);
    part("range").title = range ? `For other commands: --time ${Overview.timeOption(scene, range)}` : "";
  }

  /** @param {Scene} scene */
  static describe({ range, measure, profile }) {
    if (range) {
      const length = range[1] - range[0];
      return `${range.map((time) => timeText(time, Math.max(1000, length / 100))).join(" to ")} (${amountText(length, "nanoseconds")})`;
    }
    if (measure.unit !== "bytes") return "Drag to select a range";
    const most = amountText(Math.max(...profile.facts.heapLevels), "bytes");
    return `The heap over time, up to ${most}. Drag to see what was allocated in a range`;
  }

  /** @param {Scene} scene @param {number[]} range */
  static timeOption({ profile }, range) {
    const digits = range.map((time, i) =>
      `${BigInt(profile.facts.timeline.first) + BigInt(time - i)}`.padStart(10, "0"),
    );
    return digits.map((time) => `${time.slice(0, -9)}.${time.slice(-9)}`).join();
  }

  /** For the heap, the bars are what all threads held. @param {Scene} scene */
  async paint(scene) {
    const { profile, measure, tasks, wholeTime: window, memory } = scene;
    if (!profile.hasTimeline) return;
    const { clientWidth: width, clientHeight: height } = this.strip;
    const lit = scene.lit();
    const [track] =
      measure.unit === "bytes"
        ? [{ bars: Float64Array.from(profile.facts.heapLevels.flatMap((level) => [level, 0, 0])), marks: null }]
        : await memory.of("overview", [measure, tasks, lit, width], () =>
            scene.source.tracks({ window, width: barsIn(width), measure, lit, tracks: [tasks.shownThreads] }),
          );
    const look = { window, width, height, fullBar: tallestBar(track), colours: trackColours(this.strip) };
    paintTrack(typedPart("overview-canvas", HTMLCanvasElement), scene, track, look);
  }
}
