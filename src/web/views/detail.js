// The two lines at the foot of the page, about what is under the pointer or the cursor.
import { part } from "../widgets/elements.js";
import { amountText, changeText, joinFacts, percent } from "../widgets/figures.js";

/**
 * @import {Amounts} from "../model/amounts.js"
 * @import {Frame} from "../model/profile.js"
 * @import {Scene} from "../scene.js"
 */

/** @param {string} name @param {string} facts */
export function showDetail(name, facts) {
  part("detail-name").textContent = part("detail-name").title = name;
  part("detail").textContent = facts;
}

/** @param {Scene} scene @param {Frame} frame @param {Amounts} total @param {Amounts} self */
export function factsOf(scene, { binary, kind, isInlined }, total, self) {
  const { unit, name } = scene.measure;
  const { isComparison } = scene.profile;
  const amount = (/** @type {number} */ number) => amountText(number, unit) + (unit === "count" ? ` ${name}` : "");
  const change = total.before
    ? `${total.now > total.before ? "+" : ""}${percent(total.now / total.before - 1)}`
    : "new";
  return joinFacts([
    `${percent(scene.share(total))} of all`,
    amount(total.now),
    unit === "bytes" && `${amountText(total.samples, "count")} allocations`,
    isComparison &&
      `before ${amount(total.before)} (${changeText(total.now - total.before, unit)}, ${change}${scene.selection.isNoise(total) ? ", within noise" : ""})`,
    !isComparison && self.now && `self ${amount(self.now)} (${percent(scene.share(self))})`,
    total.waiting && `waiting ${amount(total.waiting)}`,
    binary,
    kind === "kernel" && "kernel",
    kind === "generated" && "JIT",
    isInlined && "inlined",
  ]);
}

/** @param {Scene} scene @param {import("../model/box.js").Box} box */
export function describeBox(scene, box) {
  const frame = scene.profile.frames[box.frame];
  showDetail(frame.name, factsOf(scene, frame, box.total, box.self()));
}

/** @param {Scene} scene */
export function describeChosen(scene) {
  const row = scene.chosen && scene.selection.functions().find(({ code }) => code === scene.chosen);
  if (!row) return showDetail("", "");
  showDetail(row.code.name, factsOf(scene, scene.profile.frames[row.code.frames[0]], row.total, row.self));
}
