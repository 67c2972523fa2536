// Short names that keep the part which tells a function from the others.

/**
 * @import {Code, Frame} from "./profile.js"
 * @typedef {{scope: string, leaf: string}} ShortName Where room is short, the scope goes first.
 */

/** The index after the bracket that closes the one at `start`. @param {string} name @param {number} start */
function endOfBrackets(name, start) {
  let depth = 0;
  for (let at = start; at < name.length; at++) {
    if (name[at] === "<" || name[at] === "(") depth++;
    else if ((name[at] === ")" || (name[at] === ">" && name[at - 1] !== "-")) && --depth === 0) return at + 1;
  }
  return name.length;
}

/** Without template arguments and parameters. Rust's `<Type as Trait>` leaves the type. @param {string} name */
function withoutArguments(name) {
  const brackets = /\boperator(?:\(\)|<=>|<<=?|>>=?|<=?|>=?|->\*?) ?|[<(]/g;
  let bare = "";
  let at = 0;
  for (let found; (found = brackets.exec(name));) {
    if (found[0].length > 1) continue;
    bare += name.slice(at, found.index);
    at = brackets.lastIndex = endOfBrackets(name, found.index);
    if (found[0] === "<" && (bare === "" || (bare.endsWith("::") && name.startsWith("<impl ", found.index))))
      bare += /^(?:impl .*? for |impl )?(?:&|mut |dyn )*([\w:]*)/.exec(name.slice(found.index + 1, at))?.[1];
  }
  return bare + name.slice(at);
}

/** Without its parameters, and the compiler's suffix for a clone. @param {string} name */
export function plainName(name) {
  let at = name.lastIndexOf(")");
  if (at < 0) return name.replace(/\.(?:isra|constprop|lto_priv|llvm)\..*/, "");
  for (let depth = 1; depth > 0 && at > 0;) depth += { ")": 1, "(": -1 }[name[--at]] ?? 0;
  return name.slice(0, at);
}

/** @param {string} name */
export function bareName(name) {
  if (!/::|^\w[\w ]*[<(]/.test(name)) return name.replace(/@@?[A-Z]+_[\d.]+$/, "");
  const bare = withoutArguments(name.replaceAll("(anonymous namespace)::", "").replace(/\[abi:\w+\]/g, ""))
    .replace(/ (?:const|volatile|&&?)(?![\w*&])/g, "")
    .trim();
  // A template's name starts with the type that it returns.
  const end = bare.search(/\boperator\b| \[clone|$/);
  const start = name.includes("<") && !bare.includes("thunk to ") ? bare.lastIndexOf(" ", end - 1) + 1 : 0;
  return bare.slice(start) || name;
}

/** @param {string} name @returns {ShortName} */
function splitName(name) {
  // A lambda is known by the function that it is in, and a script's method by its class.
  if (/\+0x[\da-f]+$|\.(?:\d+|cold)$/.test(name)) return { scope: "", leaf: name };
  const leaf = name.includes("::")
    ? /[^:]*(?:::\{[^:]*)*(?:::operator ?\(\) ?)?$/.exec(name)
    : /(?<=^[^[ ]*[./\\])[^./\\]*\.[^./\\ ]*$/.exec(name);
  return { scope: name.slice(0, leaf?.index ?? 0), leaf: leaf?.[0] ?? name };
}

/** On a build, what matters is the file that was compiled. @param {string} line @returns {ShortName} */
export function shortCommand(line) {
  const [program, ...words] = line.split(" ");
  const base = (/** @type {string} */ path) => path.slice(path.lastIndexOf("/") + 1);
  const isSource = (/** @type {string} */ word, /** @type {number} */ i) =>
    /^[^-].*\.(?:c|cc|cpp|cxx|m|rs|go|zig|f90|java|py|js|ts|rb|php|sh)$/i.test(word) && words[i - 1] !== "-include";
  const file = words.find(isSource) ?? (words.includes("-o") ? words[words.indexOf("-o") + 1] : "");
  return file
    ? { scope: `${base(program)} … `, leaf: base(file) }
    : { scope: "", leaf: [base(program), ...words].join(" ") };
}

export class Names {
  static longest = 4000;
  /** @type {Map<string, ShortName>} */
  known = new Map();
  /** @type {Map<string, string[]> | null} The whole names that have each bare one. */
  namesakes = null;
  /** @type {Map<string, Set<string>>} */
  words = new Map();

  /** @param {Code[]} functions */
  constructor(functions) {
    this.functions = functions;
  }

  /** @param {Pick<Frame, "name"> & Partial<Frame>} frame */
  short({ name, kind }) {
    if (kind === "label") return { scope: "", leaf: name };
    if (kind === "command") return shortCommand(name);
    let short = this.known.get(name);
    if (!short) {
      const bare = bareName(name.slice(0, Names.longest));
      short = splitName(bare.slice(-200));
      if (bare !== name && !name.includes("@")) short.leaf += this.distinction(name, bare);
      this.known.set(name, short);
    }
    return short;
  }

  /** In at most so many characters. @param {Frame} frame @param {number} room */
  fitted(frame, room) {
    const { scope, leaf } = this.short(frame);
    if (scope.length + leaf.length <= room) return scope + leaf;
    const inner = scope.slice(scope.length - Math.max(0, room - leaf.length - 1)).replace(/^.*?(?:::|[./\\]|$)/, "");
    return (inner && `…${inner}`) + leaf.slice(0, room + 2);
  }

  /** Up to two words of its arguments that its namesakes lack. @param {string} name @param {string} bare */
  distinction(name, bare) {
    this.namesakes ??= Map.groupBy(new Set(this.functions.map((code) => code.name)), (whole) =>
      bareName(whole.slice(0, Names.longest)),
    );
    let others = (this.namesakes.get(bare) ?? []).filter((other) => other !== name).slice(0, 200);
    const chosen = [];
    while (others.length > 0 && chosen.length < 2) {
      const sharing = (/** @type {string} */ word) => others.filter((other) => this.wordsOf(other).has(word));
      let [best, fewest] = ["", others];
      for (const word of this.wordsOf(name)) {
        const shared = sharing(word);
        if (shared.length < fewest.length) [best, fewest] = [word, shared];
      }
      if (!best) break;
      chosen.push(best);
      others = fewest;
    }
    if (chosen.length === 0) return "";
    return name.includes("<") ? `<${chosen.join("…")}>` : `(${chosen.join("…")})`;
  }

  /** The user's own types come first, as they say more than the library's. @param {string} name */
  wordsOf(name) {
    let words = this.words.get(name);
    if (!words) {
      const all = name.slice(0, Names.longest).match(/[\w#]+(?![\w#]|::\w)/g) ?? [];
      words = new Set([...all.filter((word) => /^[A-Z]/.test(word)), ...all]);
      this.words.set(name, words);
    }
    return words;
  }
}
