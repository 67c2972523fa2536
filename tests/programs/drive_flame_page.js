// Added to a flame graph page by flame_test.cpp. Works the controls, and leaves what it saw in place of the page.
"use strict";
{
  const seen = [];
  const id = (name) => document.getElementById(name);
  const frames = (more = "") => [...document.querySelectorAll(`.frame${more}`)];
  const names = (more) =>
    frames(more)
      .map((frame) => frame.title)
      .join(",");
  const note = (step, text) => seen.push(`${step}: ${text}`);
  const press = (key, target = id("graph")) =>
    target.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true, cancelable: true }));
  const set = (name, value, event = "input") => {
    id(name).value = value;
    id(name).dispatchEvent(new Event(event));
  };
  const rows = () =>
    [...id("functions").rows].map((row) => [...row.cells].map((cell) => cell.textContent).join(" ")).join(",");

  note("open", names());
  note("top", rows());
  note("kinds", `${names(".kernel").split(",").length} kernel, ${names(".waiting")}`);
  note(
    "colours",
    frames()
      .map((frame) => /--fill: ?var\(--([a-z]+)/.exec(frame.style.cssText)[1])
      .join(","),
  );
  for (const text of ["operator<<", "^(scan|main)$", "("]) {
    set("search", text);
    note(`search ${text}`, `${id("matched").textContent} ${names(".match")}`);
  }
  set("search", "");
  for (const key of ["ArrowDown", "ArrowRight", "Enter"]) press(key);
  note("keys", names());
  press("Escape");
  frames()
    .findLast((frame) => frame.title === "operator<<")
    .click();
  note("click", `${names(":not(.above)")} ${id("detail").textContent.split(" ")[0]}`);
  press("0");
  press("i");
  note("inverted", names('[aria-level="2"]'));
  press("i");
  set("thread-filter", "as");
  note("thread", names());
  set("thread-filter", "");
  id("hide-idle").click();
  note("busy", names('[aria-level="2"]'));
  id("hide-idle").click();
  press("ArrowRight", id("timeline"));
  note("range", names());
  press("Escape", id("timeline"));
  const ground = () => getComputedStyle(document.body).backgroundColor;
  const before = ground();
  press("t");
  note("theme changes", before !== ground());
  document.documentElement.textContent = encodeURIComponent(seen.join("\n"));
}
