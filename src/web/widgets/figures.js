// Amounts, shares and times as text.

/** @import {Unit} from "../model/packed.js" */

const countFormat = new Intl.NumberFormat("en", { maximumFractionDigits: 3 });

/** @param {number} share */
export function percent(share) {
  return `${(100 * (Number.isFinite(share) ? share : 0)).toFixed(2)}%`;
}

/** @param {number} amount @param {Unit} unit */
export function amountText(amount, unit) {
  if (unit === "count") return countFormat.format(amount);
  const [step, names] = unit === "bytes" ? [1024, ["B", "KB", "MB", "GB"]] : [1000, ["ns", "µs", "ms", "s"]];
  const power = [3, 2, 1].find((each) => Math.abs(amount) >= step ** each) ?? 0;
  return `${(amount / step ** power).toFixed(power ? 2 : 0)} ${names[power]}`;
}

/** @param {number} change @param {Unit} unit */
export function changeText(change, unit) {
  return (change > 0 ? "+" : "") + amountText(change, unit);
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${countFormat.format(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** In seconds, with the digits that tell apart two times that are `step` apart. @param {number} time @param {number} step */
export function timeText(time, step) {
  return `${(time / 1e9).toFixed(Math.max(0, Math.min(9, 9 - Math.floor(Math.log10(step)))))} s`;
}

/** @param {(string | number | false | undefined)[]} facts */
export function joinFacts(facts) {
  return facts.filter(Boolean).join("  ·  ");
}
