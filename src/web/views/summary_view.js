// What was recorded, what limits its truth, and the top functions.
import { make, part, problemItem } from "../widgets/elements.js";
import { amountText, counted } from "../widgets/figures.js";
import { FunctionTable } from "./function_table.js";

/**
 * @import {App} from "../app.js"
 * @import {Origin, Problem} from "../model/packed.js"
 * @import {Profile} from "../model/profile.js"
 * @import {Scene} from "../scene.js"
 */

/** @param {Profile} profile @returns {Problem[]} */
export function caveatsOf({ facts: { origin, baseline } }) {
  const own = [...origin.caveats, ...origin.codeCaveats];
  const old = baseline ? [...baseline.caveats, ...baseline.codeCaveats] : [];
  const onlyOld = old.filter((caveat) => !own.some(({ what }) => what === caveat.what));
  return [...own, ...onlyOld.map((caveat) => ({ ...caveat, what: `before: ${caveat.what}` }))];
}

/** @param {Origin} origin @returns {[string, string][]} */
export function originFacts({ title, file, host, system, processor, wallTime }) {
  return [
    ["What", title],
    ["File", file],
    ["When", wallTime ? new Date(wallTime).toLocaleString() : ""],
    ["Where", [host, system, processor].filter(Boolean).join(", ")],
  ];
}

/** @param {[string, string][]} facts Those without a value are left out. */
export function factList(facts) {
  return make(
    "dl",
    "facts",
    ...facts.flatMap(([name, value]) => (value ? [make("dt", "", name), make("dd", "", value)] : [])),
  );
}

export class SummaryView {
  element = part("summary-view");
  entry = part("summary-functions");

  /** @param {App} app */
  constructor(app) {
    this.table = new FunctionTable(this.entry, app.address);
  }

  /** @param {Scene} scene */
  draw(scene) {
    const { profile, measure } = scene;
    const { origin, timeline, measures } = profile.facts;
    const { now, waiting, samples } = scene.selection.whole;
    const tasks = profile.tasks.filter(({ tid }) => tid);
    const processes = new Set(tasks.map(({ pid }) => pid)).size;
    const amount = (/** @type {number} */ number) => amountText(number, measure.unit);
    const others = measures.filter((other) => other !== measure).map(({ name }) => name);
    const isPart = scene.range || scene.tasks.shownThreads.length < profile.facts.threads.length;
    part("recorded").replaceChildren(
      factList([
        ...originFacts(origin),
        ["Length", profile.hasTimeline ? amountText(timeline.length, "nanoseconds") : ""],
        ["Threads", tasks.length ? `${tasks.length}, in ${counted(processes, "process").replace("sss", "sses")}` : ""],
        [
          isPart ? "Selected" : "Measured",
          `${amount(now)} of ${measure.name}, in ${counted(samples, measure.unit === "bytes" ? "allocation" : "sample")}`,
        ],
        ["Waiting", waiting ? `${amount(waiting)}, and ${amount(now - waiting)} running` : ""],
        ["Also has", others.join(", ")],
      ]),
    );
    const caveats = caveatsOf(profile).map(problemItem);
    part("limits").replaceChildren(...caveats);
    this.table.draw(scene);
  }
}
