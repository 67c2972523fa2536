// Each view of the page, on recordings of tests/programs/shop.cpp.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { after, afterEach, before, describe, it } from "node:test";
import { Page, startBrowser, startServer } from "./browser.js";

const { PROFILER: profiler, RECORDINGS: folder, PAGE_BROWSER: browserName } = process.env;
const price = "price(int) in shop";
const servers = new Map();
let browser, page;

function sonde(words) {
  return execFileSync(profiler, words.split(" "), { cwd: folder, encoding: "utf8", stdio: ["ignore", "pipe", "pipe"] });
}

/** By symbol, the fields before it in a table of report's or diff's. */
function table(words) {
  const rows = [...sonde(words).matchAll(/^([^#].*)\[\.\] (.*?) *$/gm)];
  return new Map(rows.map(([, fields, name]) => [name, fields.trim().split(/ +/)]));
}

async function view(words, state = {}, viewport = undefined) {
  if (!servers.has(words))
    servers.set(words, await startServer(profiler, ["view", "--no-open", ...words.split(" ")], folder));
  page = await Page.open(browser, `${servers.get(words).address}#${new URLSearchParams(state)}`, viewport);
}

async function openFile(words, state = {}) {
  sonde(`flame ${words} -o page.html`);
  page = await Page.open(browser, `file://${folder}/page.html#${new URLSearchParams(state)}`);
}

async function row(id, name) {
  const found = (await page.rows(id)).filter((cells) => cells.some((cell) => cell.replace(/^[▸▾]/, "") === name));
  assert.equal(found.length, 1, `rows of ${name} in #${id}`);
  return found[0];
}

function assertNear(actual, expected, margin) {
  assert.ok(Math.abs(parseFloat(actual) - expected) <= margin, `${actual} is not within ${margin} of ${expected}`);
}

const frames = () => page.texts("#flames .frame");
const shares = (cells) => cells.filter((cell) => cell.endsWith("%"));

before(async () => (browser = await startBrowser(browserName)));
afterEach(() => page.tab.close());
after(async () => {
  for (const { child } of servers.values()) child.kill();
  await browser.close();
});

for (const [kind, open] of Object.entries({ served: view, "in a file": openFile })) {
  describe(`${browserName}, ${kind}`, () => {
    it("gives each function report's Self, and one row", async () => {
      await open("-i new.data", { view: "summary" });
      const report = table("report -i new.data --stdio --no-children -g none --sort sym");
      for (const name of ["discount(int)", "price(int)", "descend(int)", "round_up()"])
        assert.equal((await row("summary-functions", name.split("(")[0]))[1], report.get(name)[0], name);
      const children = table("report -i new.data --stdio --children --no-inline -g none --sort sym");
      for (const name of ["price(int)", "descend(int)"])
        assert.equal((await row("summary-functions", name.split("(")[0]))[3], children.get(name)[0], name);
      const [self, , total] = await row("summary-functions", "round_up");
      assertNear(parseFloat(total) / parseFloat(self), 2, 0.4);
      assert.match(await page.text("#recorded"), /new\.data.*Threads2, in 1 process/);
    });

    it("tells templates apart by their arguments", async () => {
      await open("-i new.data", { search: "weigh" });
      const names = (await page.rows("functions")).map((cells) => cells.at(-1));
      assert.deepEqual(names.sort(), ["weigh<Apple>", "weigh<Pear>"]);
    });

    it("filters every view by a range, as report --time does", async () => {
      await open("-i new.data", { view: "timeline" });
      await page.drag("#tracks .row canvas", 0.1, 0.3);
      const time = await page.tab.$eval("#range", (range) => range.title.split(" ").at(-1));
      const report = table(`report -i new.data --stdio --no-children -g none --sort sym --time ${time}`);
      assert.equal((await row("functions", "price"))[0], report.get("price(int)")[0]);
      assert.ok(!(await frames()).includes("serve"));
      await page.press("1");
      assert.equal((await row("summary-functions", "price"))[1], report.get("price(int)")[0]);
    });

    it("has a track for each thread, which zooms to one sample", async () => {
      await open("-i new.data", { view: "timeline" });
      const lanes = (await page.rows("tracks")).map(([label]) => label.replace(/[\d/]{2,}/, "ID"));
      assert.deepEqual(lanes.slice(0, 2), ["shop ID  2 threads", "shop ID"]);
      assert.match(lanes.slice(2).join("\n"), /^<img src=x> ID {2}also early(, shop)?$/);
      assert.equal((await page.rows("threads")).length, 2);
      assert.equal(await page.tab.$("img"), null);
      await page.press("+", "+", "+", "+", ".");
      assert.match(await page.text("#summary"), / 1 sample /);
    });

    it("tells waiting from running, ranks the waits, and lights up a function", async () => {
      await open("-i waits.data", { view: "timeline", sort: "waiting" });
      const colours = () =>
        page.tab.$eval("#tracks-1 canvas", (canvas) =>
          [0.05, 0.5, 0.9].map(
            (x) => `${canvas.getContext("2d").getImageData(x * canvas.width, canvas.height - 1, 1, 1).data}`,
          ),
        );
      const [early, , late] = await colours();
      assert.notEqual(early, late);
      const top = (await page.rows("functions")).slice(0, 2).map((cells) => cells.at(-1));
      assert.match(top.join(), /clock_nanosleep/);
      await page.go({ view: "timeline", function: price });
      const [lit, , same] = await colours();
      assert.deepEqual([lit !== early, same], [true, late]);
      await page.go({ view: "summary", search: "nap_" });
      assertNear((await row("summary-functions", "nap_long"))[2], 525, 26);
    });

    it("keeps its whole state through Back, Forward and reload", async () => {
      await open("-i new.data");
      const look = async () => [
        await frames(),
        await page.texts("[aria-pressed=true], #matched, #flames .match"),
        await page.tab.$eval("#search", (search) => search.value),
      ];
      const looks = [await look()];
      for (const step of [
        () => page.click("#flames .frame", "price"),
        () => page.press("/").then(() => page.type("discount")),
        () => page.click("#invert"),
      ]) {
        await step();
        await new Promise((resolve) => setTimeout(resolve, 150));
        looks.push(await look());
        assert.notDeepEqual(looks.at(-1), looks.at(-2));
      }
      for (const [steps, index] of [
        [-1, 2],
        [-2, 0],
        [1, 1],
        [1, 2],
      ]) {
        await page.tab.evaluate(
          (count) =>
            new Promise((done) => {
              addEventListener("popstate", () => done(), { once: true });
              history.go(count);
            }),
          steps,
        );
        await page.settle();
        assert.deepEqual(await look(), looks[index]);
      }
      await page.tab.reload();
      await page.settle();
      assert.deepEqual(await look(), looks[2]);
    });

    it("inverts, focuses and collapses the tree", async () => {
      await open("-i new.data", { view: "tree", function: "descend(int) in shop" });
      await page.press("f", "r");
      assert.equal((await page.rows("tree")).filter((cells) => cells.at(-2).endsWith("descend")).length, 1);
      await page.go({ view: "tree", inverted: 1 });
      const report = table("report -i new.data --stdio --no-children -g none --sort sym");
      assert.equal((await row("tree", "discount"))[1], report.get("discount(int)")[0]);
      await page.click("#tree .name", "discount");
      await page.press("ArrowRight");
      assert.equal(await page.text("#detail-name"), "price(int)");
      await page.go({ function: price });
      await page.press("l");
      assert.deepEqual([(await frames()).includes("[shop]"), (await frames()).includes("price")], [true, false]);
    });

    it("names both sides of a comparison, and has diff's figures", async () => {
      await open("-i new.data --diff old.data", { view: "compare", search: "discount|price|round_up" });
      assert.match(await page.text("#sides"), /Before.*old\.data.*After.*new\.data/);
      assert.match(await page.text("#changes .head"), /Self beforeSelf afterSelf change/);
      const diff = table("diff old.data new.data");
      for (const name of ["discount(int)", "price(int)", "round_up()"]) {
        const cells = (await row("changes", name.split("(")[0])).map((cell) => cell.replace(" ", ""));
        assert.deepEqual(cells.slice(0, 2), diff.get(name).slice(2, 4), name);
      }
      assert.equal((await page.rows("changes"))[0][2].replace(" ", ""), diff.get("discount(int)")[4]);
    });
  });
}

describe(`${browserName}, code`, () => {
  const line = async (text) => (await page.rows("code")).find((cells) => cells.at(-1).includes(text));

  it("has callers, callees, and the cost of each line and call", async () => {
    await view("-i new.data", { view: "function", function: price });
    assert.deepEqual(shares(await row("callers", "main")), ["100.00%"]);
    const [amount] = await row("callees", "discount");
    assert.equal((await line("calls discount"))[2], amount);
    assert.deepEqual((await line("  discount(ms);")).slice(0, 3), ["", "", amount]);
    assertNear((await line("The hottest line"))[1], 75, 5);
    assertNear((await line("inlines round_up"))[2], 100, 20);
    await page.click("#code .text", "  discount(ms);");
    await page.press("Enter");
    assert.equal(await page.text("#function-name"), "discount(int)");
    await page.go({ view: "function", function: "round_up() in shop" });
    assert.deepEqual((await page.rows("callers")).map((cells) => cells.at(-1)).sort(), ["main", "price"]);
    assertNear((await line("void round_up()"))[2], 200, 30);
  });

  it("gives instructions annotate's shares, and follows jumps", async () => {
    await view("-i new.data", { view: "function", function: price }, { width: 1500, height: 1600 });
    await page.press("a");
    const listing = sonde("annotate -i new.data --stdio -s price(int)");
    const annotated = [...listing.matchAll(/^ +([\d.]+) : +[\da-f]+:/gm)].map(([, share]) => `${share}%`);
    const shown = await page.tab.$$eval("#code .row.instruction", (rows) =>
      rows.map((each) => each.children[1].textContent || "0.00%"),
    );
    assert.deepEqual(shown, annotated);
    assert.ok(await line("inlined round_up, called at shop.cpp"));
    await page.click("#code .text", "↑");
    const target = (await page.text("#code [aria-selected=true] .text")).split(" ").at(-1);
    await page.press("Enter");
    assert.equal(await page.text("#code [aria-selected=true] .place"), target);
  });

  it("compares down to the line", async () => {
    await view("-i new.data --diff old.data", { view: "compare" });
    await page.press("Enter");
    const cells = (await line("void discount")).map((cell) => cell.replace(" ", ""));
    assert.deepEqual(cells.slice(0, 3), table("diff old.data new.data").get("discount(int)").slice(2, 5));
  });

  it("stays out of a file", async () => {
    await openFile("-i new.data", { view: "function", function: price });
    assert.match(await page.text("#code-problems"), /sonde view shows them/);
    assert.ok(!readFileSync(`${folder}/page.html`, "utf8").includes("The hottest line"));
  });
});

describe(`${browserName}, the rest`, () => {
  it("searches slivers but not thread names, and explains a bad pattern", async () => {
    writeFileSync(`${folder}/stacks`, "main;wide 100000\nmain;tiny;</script><!--& 1\n");
    await openFile("-i stacks", { search: "</script>" });
    assert.equal((await page.texts("#flames .slivers.match")).length, 1);
    assert.equal((await page.rows("functions"))[0].at(-1), "</script><!--&");
    await page.tab.close();
    await view("-i new.data", { search: "\\bearly\\b" }); // Some kernel functions have "_early" in their names.
    assert.equal(await page.text("#matched"), "No function matches");
    await page.go({ search: "*(" });
    assert.match(await page.text("#matched"), /not a valid regular expression/);
    assert.doesNotMatch(await page.text("#roots"), /command line/);
  });

  it("names the file of each command of a build, and what lacks symbols", async () => {
    await view("-i build.data", { roots: "cmdline" });
    assert.ok((await frames()).includes("cc1plus … shop.cpp"));
    await page.press("1");
    assert.match(await page.text("#limits"), /no names in .*cc1plus/);
    assert.notEqual(await page.text("#limits .remedy"), "");
  });

  it("shows the heap in bytes", async () => {
    await view("-i heap.data", { view: "summary" });
    assertNear((await row("summary-functions", "main"))[0], 40, 1);
    assert.match(await page.text("#range"), /The heap over time, up to 4\d\.\d+ MB/);
  });

  it("works from the keyboard, and keeps a deep frame in sight", async () => {
    await view("-i new.data", {}, { width: 1200, height: 600 });
    await page.click("#flames .frame", "descend");
    for (let depth = 0; depth < 60; depth++) await page.tab.keyboard.press("ArrowDown");
    await page.press("Enter");
    assert.equal(await page.focused(), "graph");
    const [cursor, graph] = [await page.box("#flame-cursor"), await page.box("#graph")];
    assert.ok(cursor.top >= graph.top && cursor.bottom <= graph.bottom);
    await page.press("Tab");
    assert.equal(await page.focused(), "functions");
    await page.press("Tab");
    assert.equal(await page.focused(), "thread-filter");
    await page.press("Escape", "/");
    await page.type("price");
    await page.press("Enter", "Enter");
    assert.deepEqual([await page.text("#function-name"), await page.focused()], ["price(int)", "code"]);
  });

  it("fits a narrow window, in light and dark", async () => {
    await view("-i waits.data", { theme: "light" }, { width: 520, height: 800 });
    for (const key of "123456") {
      await page.press(key);
      assert.ok(await page.tab.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `view ${key}`);
    }
    await page.press("3");
    assert.ok((await page.box("#threads")).height >= 44);
    const background = () => page.tab.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await page.press("t");
    assert.notEqual(await background(), light);
  });

  it("follows a running process, and says when the server has gone", async () => {
    const shop = spawn("./shop", ["60000"], { cwd: folder });
    try {
      const words = `-e cpu-clock -F 499 -p ${shop.pid}`;
      await view(words);
      const waitFor = (id, pattern) =>
        page.tab.waitForFunction(
          (...args) => RegExp(args[1]).test(document.getElementById(args[0]).textContent),
          {},
          id,
          pattern,
        );
      await waitFor("flames", "discount");
      const shown = await page.text("#summary");
      assert.match(shown, /^recording/);
      await page.tab.waitForFunction((old) => document.getElementById("summary").textContent !== old, {}, shown);
      shop.kill();
      await waitFor("summary", "^(?!recording)");
      servers.get(words).child.kill("SIGINT");
      await servers.get(words).ended;
      await page.press("5");
      await waitFor("failure", "has stopped");
    } finally {
      shop.kill();
    }
  });
});
