// Two recordings, and the functions that changed most between them.
import { make, part } from "../widgets/elements.js";
import { amountText, changeText, percent } from "../widgets/figures.js";
import { FunctionTable } from "./function_table.js";
import { factList, originFacts } from "./summary_view.js";

/**
 * @import {App} from "../app.js"
 * @import {Scene} from "../scene.js"
 */

export class CompareView {
  element = part("compare-view");
  entry = part("changes");

  /** @param {App} app */
  constructor(app) {
    this.table = new FunctionTable(this.entry, app.address);
  }

  /** @param {Scene} scene */
  draw(scene) {
    const { profile, selection, measure } = scene;
    const { origin, baseline = origin } = profile.facts;
    part("compare-help").hidden = profile.isComparison;
    part("sides").hidden = this.entry.hidden = !profile.isComparison;
    if (!profile.isComparison) return;
    const { now, before } = selection.whole;
    const amount = (/** @type {number} */ number) => `${amountText(number, measure.unit)} of ${measure.name}`;
    const scaled = selection.baselineScale === 1 ? "" : `, scaled to ${amountText(before, measure.unit)}`;
    const noise = selection.isNoise(selection.whole) ? ", within noise" : "";
    const change = `${changeText(now - before, measure.unit)} (${now > before ? "+" : ""}${percent(now / before - 1)}${noise})`;
    const side = (/** @type {string} */ title, /** @type {[string, string][]} */ facts) =>
      make("div", "", make("h2", "", title), factList(facts));
    part("sides").replaceChildren(
      side("Before", [...originFacts(baseline), ["Measured", amount(before / selection.baselineScale) + scaled]]),
      side("After", [...originFacts(origin), ["Measured", amount(now)], ["Change", change]]),
    );
    this.table.draw(scene);
  }
}
