// Which functions a typed text means.

/**
 * Text is taken as it stands if any name holds it, as "operator[]" needs, and otherwise as a regular expression.
 * @param {import("./profile.js").Profile} profile @param {string} typed
 * @returns {{marked: Uint8Array, problem: string}} The first is by frame.
 */
export function searchFunctions({ functions, facts }, typed) {
  const text = typed.trim().toLowerCase();
  let found = text ? functions.filter(({ name }) => name.toLowerCase().includes(text)) : [];
  let problem = "";
  try {
    const pattern = text && found.length === 0 ? new RegExp(typed.trim(), "i") : null;
    if (pattern) found = functions.filter(({ name }) => pattern.test(name));
    if (pattern && found.length === 0) problem = "No function matches";
  } catch {
    problem = "No name has this text, and it is not a valid regular expression";
  }
  const marked = new Uint8Array(facts.names.length);
  for (const code of found) for (const frame of code.frames) marked[frame] = 1;
  return { marked, problem };
}
