// Usage: node viewing.js TOOL SAMPLY [INPUTS]
// Times the page in Chromium against its targets. README.md has the method.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { Page, startBrowser, startServer } from "../tests/suites/page/browser.js";

const [tool, samply, inputs = process.env.SONDE_BENCH_DIR || "/var/tmp/sonde-bench"] = process.argv.slice(2);
if (!samply) throw new Error("name the tool and samply");
const runs = 5;

/** @type {Record<string, string>[]} Each is a state that is reached from the one before. */
const actions = [
  { view: "summary" },
  { view: "timeline" },
  { view: "timeline", range: "2000000000,9000000000" },
  { view: "timeline", range: "2000000000,9000000000", window: "3000000000,3001000000" },
  { view: "flame" },
  { view: "flame", search: "sort" },
  { view: "flame", inverted: "1" },
  { view: "flame", recursion: "1" },
  { view: "tree" },
  { view: "function" },
  { view: "function", code: "instructions" },
];

/** @param {number[]} numbers */
const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];

/** @param {string} name @param {number} figure @param {string} unit */
function show(name, figure, unit, most = Infinity) {
  console.log(`${name.padEnd(72)}${figure.toFixed(0).padStart(6)} ${unit}${figure > most ? `  MISSES ${most}` : ""}`);
  if (figure > most) process.exitCode = 1;
}

/** In the page: until all is drawn and laid out. @param {string | null} hash */
async function timeDrawing(hash) {
  const start = performance.now();
  if (hash !== null) location.hash = hash;
  do await new Promise((resolve) => setTimeout(resolve));
  while (hash === null ? !document.querySelector(".frame") : document.body.ariaBusy !== "false");
  document.body.getBoundingClientRect();
  return performance.now() - start;
}

/** The medians of several starts. @param {string} name @param {string} recording @param {boolean} hasTargets */
async function measureView(name, recording, hasTargets) {
  const results = [];
  for (let run = 0; run < (hasTargets ? runs : 1); run++) {
    const page = await Page.open(browser, "data:text/html,<body aria-busy=false>");
    const start = performance.now();
    const server = await startServer(tool, ["view", "--no-open", "-i", recording]);
    await page.tab.goto(server.address);
    await page.tab.evaluate(timeDrawing, null);
    const figures = [performance.now() - start];
    await page.settle();
    for (const state of actions) figures.push(await page.tab.evaluate(timeDrawing, `${new URLSearchParams(state)}`));
    const session = await page.tab.createCDPSession();
    await session.send("HeapProfiler.collectGarbage");
    const { usedSize, backingStorageSize } = await session.send("Runtime.getHeapUsage");
    const peak = /VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${server.child.pid}/status`, "utf8"))?.[1];
    results.push([...figures, (usedSize + backingStorageSize) / 2 ** 20, Number(peak) / 1024]);
    server.child.kill();
    await page.tab.close();
  }
  const figures = results[0].map((_, i) => median(results.map((each) => each[i])));
  show(`${name}: first picture`, figures[0], "ms", hasTargets ? 1000 : Infinity);
  actions.forEach((state, i) =>
    show(`  ${Object.entries(state).flat().join(" ").slice(5, 70)}`, figures[i + 1], "ms", hasTargets ? 100 : Infinity),
  );
  const [pageMemory, serverMemory] = figures.slice(-2);
  show("  the server's peak memory", serverMemory, "MB");
  return pageMemory;
}

/** samply's page is a web site, so this is only the time until that could start. @param {string[]} words */
async function measureSamply(...words) {
  const start = performance.now();
  const server = await startServer(samply, [...words, "--no-open"], folder);
  const address = decodeURIComponent(/from-url\/([^/]*)/.exec(server.address)?.[1] ?? "");
  const { byteLength } = await (await fetch(address)).arrayBuffer();
  show(
    `samply ${words[0]}: until ${(byteLength / 2 ** 20).toFixed(0)} MB of JSON are fetched`,
    performance.now() - start,
    "ms",
  );
  server.child.kill();
}

const folder = mkdtempSync(`${tmpdir()}/viewing-`);
const browser = await startBrowser("chromium");
try {
  const [small, large] = [`${inputs}/fp.data`, `${folder}/ten.data`];
  const memory = await measureView("fp.data", small, true);
  show("  the page's memory", memory, "MB");
  await measureSamply("import", "-o", "profile.json", small);
  await measureSamply("load", "profile.json");

  execFileSync(tool, ["flame", "-q", "-i", small, "-o", `${folder}/page.html`]);
  const start = performance.now();
  await Page.open(browser, `file://${folder}/page.html`);
  show("opening flame's file", performance.now() - start, "ms", 2000);

  const repeat = "import scaling, sys; scaling.repeat_samples(*map(scaling.Path, sys.argv[1:]), 10)";
  execFileSync("python3", ["-c", repeat, small, large], { cwd: dirname(fileURLToPath(import.meta.url)) });
  show("  the page's memory", await measureView("ten times the samples", large, false), "MB", 1.2 * memory);
} finally {
  await browser.close();
  rmSync(folder, { recursive: true });
}
