// Usage: shapes.js SECONDS. Spends its time in calls of many shapes. The tests know the lines of `spin` and `inner`.
"use strict";
const { Worker, isMainThread, parentPort } = require("worker_threads");
const zlib = require("zlib");

function spin(rounds) {
  let total = 0;
  for (let i = 0; i < rounds; i++) total = (total * 31 + i) | 0;
  return total;
}

function inner(total, i) {
  return Math.imul(total, 31) % (i | 1) % 1000003 % 999983;
}

function outer() {
  let total = 1;
  for (let i = 0; i < 50000; i++) total = inner(total + i, i);
  return total;
}

const rounds = 200000;
const noise = Buffer.from(Array.from({ length: 400000 }, (_, i) => (i * i) % 251));
const text = "ab".repeat(300);

class Größe {
  constructor() {
    this.size = spin(rounds);
  }
  packs() {
    return zlib.deflateSync(noise).length;
  }
}

function* generator() {
  yield spin(rounds);
}

async function afterAwait() {
  await null;
  return spin(rounds);
}

function parses() {
  return JSON.parse("1", function 復活() {
    return spin(rounds);
  });
}

function matches() {
  return /(a|b)*c/.test(text);
}

function inWorker() {
  for (;;) spin(rounds);
}

async function main() {
  const end = Date.now() + 1000 * Number(process.argv[2]);
  const worker = new Worker(__filename);
  await new Promise((resolve) => worker.once("message", resolve));
  for (let turn = 0; Date.now() < end; turn++) {
    if (turn === 10) require("fs").writeSync(1, "ready\n");
    new Größe().packs();
    generator().next();
    parses();
    matches();
    outer();
    [rounds].forEach((count) => spin(count));
    await afterAwait();
  }
  process.exit();
}

if (isMainThread) {
  main();
} else {
  parentPort.postMessage("started");
  inWorker();
}
