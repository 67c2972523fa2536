// A place in a CallTree, seen from the top down or from the bottom up. Its children are made when they are first shown.
import { Ledger } from "./amounts.js";

/**
 * @import {Amounts} from "./amounts.js"
 * @import {CallTree} from "./call_tree.js"
 * @typedef {{tree: CallTree, inverted: boolean, width: (amounts: Amounts) => number}} Outlook
 */

/** @param {string} text */
export function hashOf(text, hash = 7) {
  for (let i = 0; i < text.length; i++) hash = (Math.imul(hash, 31) + text.charCodeAt(i)) >>> 0;
  return hash;
}

export class Box {
  /** @type {Box[] | null} */
  knownChildren = null;
  /** @type {number[]} Its node. Inverted, that of each stack which passes through it. */
  nodes = [];
  /** @type {number[]} Inverted: the nodes that have the Self of those stacks. */
  owners = [];
  knownHash = -1;

  /** @param {Outlook} outlook @param {Box | null} parent @param {number} frame @param {Amounts} total */
  constructor(outlook, parent, frame, total) {
    this.outlook = outlook;
    this.parent = parent;
    this.frame = frame;
    this.total = total;
    this.width = outlook.width(total);
    /** @type {number} */
    this.depth = parent ? parent.depth + 1 : 0;
  }

  /** @param {Outlook} outlook */
  static root(outlook) {
    const { tree } = outlook;
    const root = new Box(outlook, null, tree.frames[0], tree.total.at(0));
    if (!outlook.inverted) root.nodes.push(0);
    else for (let node = 1; node < tree.size; node++) if (!tree.self.isEmpty(node)) root.nodes.push(node);
    root.owners = root.nodes;
    return root;
  }

  /** From the bottom up, only the first level has any. */
  self() {
    if (!this.outlook.inverted) return this.outlook.tree.self.at(this.nodes[0]);
    return this.depth === 1 ? this.total : new Ledger(1).at(0);
  }

  /** The widest first. */
  children() {
    return (this.knownChildren ??= (this.outlook.inverted ? this.callers() : this.callees())
      .filter((child) => child.width > 0)
      .sort((a, b) => b.width - a.width || a.frame - b.frame));
  }

  callees() {
    const { tree } = this.outlook;
    const children = [];
    for (let node = tree.firstChildren[this.nodes[0]]; node > 0; node = tree.nextSiblings[node]) {
      const child = new Box(this.outlook, this, tree.frames[node], tree.total.at(node));
      child.nodes.push(node);
      children.push(child);
    }
    return children;
  }

  callers() {
    const { tree } = this.outlook;
    /** @type {Map<number, Box>} */
    const children = new Map();
    /** @type {Box | undefined} */
    let child;
    for (let i = 0; i < this.nodes.length; i++) {
      const node = this.parent ? tree.parents[this.nodes[i]] : this.nodes[i];
      if (node === 0) continue;
      const frame = tree.frames[node];
      if (child?.frame !== frame) child = children.get(frame);
      if (!child) children.set(frame, (child = new Box(this.outlook, this, frame, this.total)));
      child.nodes.push(node);
      child.owners.push(this.owners[i]);
    }
    const sum = new Ledger(1);
    for (const each of children.values()) {
      sum.numbers.fill(0);
      for (const owner of each.owners) sum.add(0, tree.self, owner);
      each.total = sum.at(0);
      each.width = this.outlook.width(each.total);
    }
    return [...children.values()];
  }

  /** From the root to this. */
  path() {
    /** @type {Box[]} */
    const path = [this];
    for (let above = this.parent; above; above = above.parent) path.push(above);
    return path.reverse();
  }

  /** Tells it from its siblings. It follows from the name, so that an address outlasts a new recording. */
  step() {
    const { name, binary, isInlined } = this.outlook.tree.profile.frames[this.frame];
    if (this.knownHash < 0) this.knownHash = hashOf(name, hashOf(binary, +isInlined));
    return (this.knownHash % 36 ** 4).toString(36).padStart(4, "0");
  }

  /** For the page's address. */
  address() {
    return this.path()
      .slice(1)
      .map((box) => box.step())
      .join("");
  }

  /** The box at that address, or the nearest above it that is still there. @param {string} address */
  find(address) {
    /** @type {Box} */
    let box = this;
    for (const step of address.match(/..../g) ?? []) {
      const child = box.children().find((candidate) => candidate.step() === step);
      if (!child) break;
      box = child;
    }
    return box;
  }
}
