// The threads, with a tick for each one that counts.
import { aboutTask, tickedText } from "../model/tasks.js";
import { shareCell } from "../widgets/cells.js";
import { make, part, showText, typedPart } from "../widgets/elements.js";
import { RowList } from "../widgets/row_list.js";

/**
 * @import {Task} from "../model/tasks.js"
 * @import {Scene} from "../scene.js"
 * @import {Address} from "../state.js"
 */

export class ThreadList {
  list = new RowList(part("threads"));
  filter = typedPart("thread-filter", HTMLInputElement);

  /** @param {Address} address */
  constructor(address) {
    this.address = address;
    this.filter.oninput = () => address.set({ filter: this.filter.value }, "filter");
    part("all-threads").onclick = () => address.set({ threads: "", filter: "" });
    part("no-threads").onclick = () => address.set({ threads: "only:" });
  }

  /** @param {Scene} scene */
  draw({ profile, tasks, selection, memory }) {
    part("thread-panel").hidden = !profile.tasks.some(({ name }) => name);
    showText(this.filter, this.address.state.filter);
    const { byThread } = selection;
    const rows = memory.of("threads", [selection], () => {
      const whole = byThread.reduce((sum, amount) => sum + amount, 0);
      return tasks.listed
        .map((task) => ({ task, share: task.threads.reduce((sum, thread) => sum + byThread[thread], 0) / whole }))
        .sort((a, b) => b.share - a.share);
    });
    const tick = (/** @type {Task[]} */ ticked) =>
      this.address.set({ threads: tickedText(profile.tasks, new Set(ticked)) });
    const toggle = (/** @type {number} */ index) =>
      tick(profile.tasks.filter((task) => tasks.ticked.has(task) !== (task === rows[index].task)));
    this.list.show({
      columns: ["18px", "1fr", "68px"].map((width) => ({ title: "", width })),
      count: rows.length,
      cursor: Math.min(this.list.rows.cursor, rows.length - 1),
      empty: "No thread passes the filter.",
      click: toggle,
      open: (index) => tick([rows[index].task]),
      press: (key, index) => {
        if (key === " ") toggle(index);
        return key === " ";
      },
      cells: (index) => {
        const { task, share } = rows[index];
        const box = Object.assign(make("input"), { type: "checkbox", checked: tasks.ticked.has(task), tabIndex: -1 });
        box.ariaLabel = "Counts";
        const label = make("span", "", task.name, " ", make("span", "about", aboutTask(task)));
        label.title = `${label.textContent}\nDouble-click to show only this`;
        return [make("span", "tick", box), label, shareCell(share)];
      },
    });
  }
}
