// The keys that work in every view. page.html lists them for the user.
import { rankings } from "./views/function_table.js";
import { part, typedPart } from "./widgets/elements.js";

/** @type {Record<string, string | undefined>} The id of the button that each one presses. */
const keyButtons = {
  i: "invert",
  r: "recursion",
  f: "focus",
  l: "collapse",
  d: "open-function",
  p: "pause",
  t: "theme",
  "?": "help",
  0: "reset",
  Escape: "reset",
};

/** Returns whether the key was used. @param {import("./app.js").App} app @param {KeyboardEvent} event */
export function pressKey(app, { key, target }) {
  const { address, scene, controls } = app;
  if (typedPart("keys", HTMLDialogElement).open || target instanceof HTMLSelectElement || !scene) return false;
  if (target instanceof HTMLInputElement && target.type === "search") {
    if (key !== "Escape" && key !== "Enter" && key !== "ArrowDown") return false;
    if (key === "Escape") address.set(target === controls.search ? { search: "" } : { filter: "" });
    const results = part(target === controls.search ? "functions" : "threads");
    (key !== "Escape" && results.checkVisibility() ? results : app.view().entry).focus();
    return true;
  }
  const button = keyButtons[key];
  const onTab = controls.tabs.findIndex((tab) => tab === target);
  if (button) {
    part(button).click();
  } else if (/^[1-6]$/.test(key)) {
    controls.tabs[Number(key) - 1].click();
    app.view().entry.focus();
  } else if (onTab >= 0 && (key === "ArrowLeft" || key === "ArrowRight")) {
    const next = controls.tabs.at((onTab + (key === "ArrowLeft" ? -1 : 1)) % controls.tabs.length);
    next?.focus();
    next?.click();
  } else if (key === "s") {
    const sorts = rankings(scene);
    address.set({ sort: sorts[(sorts.indexOf(address.state.sort) + 1) % sorts.length] });
  } else if (key === "a") {
    const isOpen = address.state.view === "function" && address.state.code === "instructions";
    address.set({ view: "function", code: isOpen ? "source" : "instructions" });
  } else if (key === "/") {
    controls.search.focus();
    controls.search.select();
  } else {
    return false;
  }
  return true;
}
