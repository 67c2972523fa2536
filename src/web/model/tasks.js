// Threads as the user knows them. The profile has one more for each time that a thread was renamed.
import { shortCommand } from "./names.js";

/**
 * @import {Profile} from "./profile.js"
 * @typedef {{key: string, name: string, otherNames: string[], pid: number, tid: number, commandLine: string,
 *            hardlyRan: boolean, threads: number[]}} Task
 */

/** Each goes by the name under which it has most samples. @param {Profile} profile @returns {Task[]} */
export function listTasks({ facts: { threads }, rows }) {
  const samples = new Float64Array(threads.length);
  for (let row = 0; row < rows.length; row++) samples[rows.threads[row]] += rows.samples[row];
  const parts = Map.groupBy(threads.keys(), (thread) => {
    const { name, pid, tid } = threads[thread];
    return !tid ? name.replaceAll(",", ";") : pid === tid ? `${tid}` : `${pid}/${tid}`;
  });
  return [...parts].map(([key, own]) => {
    const [main, ...others] = own.toSorted((a, b) => samples[b] - samples[a]).map((thread) => threads[thread]);
    const otherNames = [...new Set(others.map(({ name }) => name))].filter((name) => name !== main.name);
    return { ...main, key, otherNames, threads: own };
  });
}

/** @param {Task} task */
export function aboutTask({ pid, tid, otherNames, commandLine }) {
  const file = shortCommand(commandLine);
  const parts = [
    file.scope && file.leaf,
    tid && (pid === tid ? tid : `${pid}/${tid}`),
    otherNames.length && `also ${otherNames.join(", ")}`,
    commandLine,
  ];
  return parts.filter(Boolean).join("  ");
}

/** @param {Task[]} tasks @param {string} text As tickedText gives it. */
export function tickedTasks(tasks, text) {
  const isOnly = text.startsWith("only:");
  const keys = new Set(text ? text.slice(text.indexOf(":") + 1).split(",") : []);
  return new Set(tasks.filter(({ key }) => keys.has(key) === isOnly));
}

/** Names those that are ticked, or the others if they are fewer. @param {Task[]} tasks @param {Set<Task>} ticked */
export function tickedText(tasks, ticked) {
  if (ticked.size === tasks.length) return "";
  const isOnly = ticked.size * 2 <= tasks.length;
  return (isOnly ? "only:" : "not:") + tasks.flatMap((task) => (ticked.has(task) === isOnly ? task.key : [])).join();
}
