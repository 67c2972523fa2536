// The cells and colours that several views share.
import { hashOf } from "../model/box.js";
import { make } from "./elements.js";
import { amountText, changeText, percent } from "./figures.js";

/**
 * @import {Amounts} from "../model/amounts.js"
 * @import {Frame} from "../model/profile.js"
 * @import {Scene} from "../scene.js"
 * @typedef {{title: string, width: string, isNumber?: boolean, isMinor?: boolean, sort?: string}} Column A narrow
 *   window leaves out the minor ones.
 */

/** The name of a colour of page.css. @param {Scene} scene @param {Frame} frame @param {Amounts} amounts */
export function colourOf({ profile, selection }, { name, kind, isInlined }, amounts) {
  if (profile.isComparison) {
    if (selection.isNoise(amounts)) return "same";
    const change = Math.abs(amounts.now - amounts.before) / Math.max(amounts.now, amounts.before);
    return `${amounts.now > amounts.before ? "grew" : "shrank"}-${+(change >= 0.15) + +(change >= 0.4)}`;
  }
  if (isInlined) return "inlined";
  // Neighbours differ in shade, and a function always has the same one.
  return kind === "user" ? `user-${hashOf(name) % 4}` : kind === "command" ? "label" : kind;
}

/** @param {Scene} scene @param {Frame} frame @param {Amounts} amounts */
export function nameCell(scene, frame, amounts) {
  const { scope, leaf } = scene.profile.names.short(frame);
  const cell = make("span", "name", make("span", "scope", make("bdi", "", scope)), make("span", "leaf", leaf));
  cell.classList.toggle("inlined", frame.isInlined);
  cell.classList.toggle("match", frame.code !== null && scene.search.marked[frame.code.frames[0]] === 1);
  cell.title = `${frame.name}\n${frame.binary}`;
  cell.style.setProperty("--fill", `var(--${colourOf(scene, frame, amounts)})`);
  return cell;
}

/** With a bar behind it. @param {number} share */
export function shareCell(share) {
  const cell = make("span", "number share", share > 0 ? percent(share) : "");
  cell.style.setProperty("--part", percent(share));
  return cell;
}

/** @param {Scene} scene @param {number} amount */
export function amountCell({ measure }, amount) {
  return make("span", "number", amount ? amountText(amount, measure.unit) : "");
}

/** @param {Scene} scene @param {number} change @param {boolean} isNoise */
export function changeCell({ measure }, change, isNoise) {
  const text = change ? (isNoise ? "~" : "") + changeText(change, measure.unit) : "";
  return make("span", `number ${isNoise ? "noise" : change > 0 ? "grew" : "shrank"}`, text);
}

/** The columns of one figure, such as Self. @param {Scene} scene @param {string} title @param {string} [sort] @returns {Column[]} */
export function figureColumns({ profile, measure }, title, sort) {
  const width = measure.unit === "count" ? "118px" : "98px";
  if (!profile.isComparison) {
    return [
      { title: "", width, isNumber: true, isMinor: true },
      { title, width: "68px", isNumber: true, sort },
    ];
  }
  return [
    { title: `${title} before`, width, isNumber: true, isMinor: true },
    { title: `${title} after`, width, isNumber: true, isMinor: true },
    { title: `${title} change`, width: "104px", isNumber: true, sort },
  ];
}

/** @param {Scene} scene @param {Amounts} amounts @param {number} whole What the share is of. */
export function figureCells(scene, amounts, whole = scene.selection.whole.now) {
  const { now, before } = amounts;
  if (!scene.profile.isComparison) return [amountCell(scene, now), shareCell(now / whole)];
  return [
    amountCell(scene, before),
    amountCell(scene, now),
    changeCell(scene, now - before, scene.selection.isNoise(amounts)),
  ];
}
