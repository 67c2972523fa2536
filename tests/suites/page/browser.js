// Starts a browser and `sonde view`, and reads and drives the page as a user does.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import puppeteer from "puppeteer-core";

const quietChromium = ["--disable-gpu", "--disable-quic", "--disable-component-update"];

export function startBrowser(name) {
  const isFirefox = name === "firefox";
  const program = isFirefox ? "firefox-esr || command -v firefox" : "chromium";
  return puppeteer.launch({
    browser: isFirefox ? "firefox" : "chrome",
    executablePath: execFileSync("sh", ["-c", `command -v ${program}`], { encoding: "utf8" }).trim(),
    args: isFirefox ? [] : [...quietChromium, ...(process.getuid() === 0 ? ["--no-sandbox"] : [])],
    timeout: 120_000,
  });
}

/** Runs a program that prints an address, and then serves it. */
export async function startServer(program, words, cwd) {
  const child = spawn(program, words, { cwd, stdio: ["ignore", "pipe", "pipe"] });
  let said = "";
  child.stderr.on("data", (text) => (said += text));
  const ended = once(child, "close");
  for await (const line of createInterface(child.stdout)) {
    if (/^https?:/.test(line)) return { child, ended, address: line };
  }
  await ended;
  throw new Error(`${words.join(" ")} printed no address: ${said}`);
}

export class Page {
  faults = [];

  static async open(browser, address, viewport = { width: 1500, height: 1000 }) {
    const self = new Page();
    self.tab = await browser.newPage();
    self.tab.on("pageerror", (error) => self.faults.push(`${error}`));
    await self.tab.setViewport(viewport);
    await self.tab.goto(address);
    await self.settle();
    return self;
  }

  /** Until the page has drawn, and the address has caught up with it. */
  async settle() {
    await this.tab.evaluate(async () => {
      do await new Promise((resolve) => setTimeout(resolve, 30));
      while (document.body.ariaBusy !== "false");
    });
    assert.deepEqual(this.faults, []);
  }

  /** Changes the state, as a pasted link does. */
  async go(state) {
    await this.tab.evaluate((hash) => (location.hash = hash), `${new URLSearchParams(state)}`);
    await this.settle();
  }

  async press(...keys) {
    for (const key of keys) {
      await this.tab.keyboard.press(key);
      await this.settle();
    }
  }

  async type(text) {
    await this.tab.keyboard.type(text);
    await this.settle();
  }

  /** The first element of that kind whose text starts so. */
  async click(selector, text = "", count = 1) {
    const box = await this.box(selector, text);
    await this.tab.mouse.click(box.x + Math.min(box.width / 2, 30), box.y + box.height / 2, { count });
    await this.settle();
  }

  /** From one share of the element's width to another. */
  async drag(selector, from, to) {
    const { x, y, width, height } = await this.box(selector);
    await this.tab.mouse.move(x + from * width, y + height / 2);
    await this.tab.mouse.down();
    await this.tab.mouse.move(x + to * width, y + height / 2, { steps: 2 });
    await this.tab.mouse.up();
    await this.settle();
  }

  async box(selector, text = "") {
    const box = await this.tab.$$eval(
      selector,
      (all, start) =>
        all
          .find((each) => each.textContent.startsWith(start))
          ?.getBoundingClientRect()
          .toJSON(),
      text,
    );
    assert.ok(box?.width, `no ${selector} "${text}" is shown`);
    return box;
  }

  texts(selector) {
    return this.tab.$$eval(selector, (all) =>
      all.filter((each) => each.checkVisibility()).map((each) => each.textContent),
    );
  }

  async text(selector) {
    return (await this.texts(selector)).join("\n");
  }

  /** The cells of the rows that are in sight. */
  rows(id) {
    return this.tab.$$eval(`#${id} .rows .row`, (rows) =>
      rows.map((row) => [...row.children].map((cell) => cell.textContent)),
    );
  }

  focused() {
    return this.tab.evaluate(() => document.activeElement.id);
  }
}
