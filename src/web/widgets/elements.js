// Makes and finds elements. Names only ever go into the page as text.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {(Node | string)[]} children
 */
export function make(tag, className = "", ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/** @template {HTMLElement} T @param {string} id @param {new () => T} type */
export function typedPart(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page lacks ${id}`);
  return element;
}

/** @param {string} id */
export function part(id) {
  return typedPart(id, HTMLElement);
}

/** Leaves what the user is typing alone. @param {HTMLInputElement} input @param {string} text */
export function showText(input, text) {
  if (input.value !== text) input.value = text;
}

/** @param {HTMLSelectElement} select @param {[value: string, text: string][]} options @param {string} chosen */
export function showOptions(select, options, chosen) {
  if (select.dataset.options !== JSON.stringify(options)) {
    select.dataset.options = JSON.stringify(options);
    select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  }
  select.value = chosen;
  select.parentElement?.toggleAttribute("hidden", options.length < 2);
}

/** @param {import("../model/packed.js").Problem} problem */
export function problemItem({ what, why, remedy }) {
  const sentence = (/** @type {string} */ text) =>
    `${text.startsWith("sonde") ? text : text.replace(/^./, (c) => c.toUpperCase())}.`;
  return make(
    "li",
    "",
    sentence(why ? `${what}: ${why}` : what),
    " ",
    make("span", "remedy", remedy && sentence(remedy)),
  );
}
