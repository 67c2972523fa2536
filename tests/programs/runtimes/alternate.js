// Usage: alternate.js SECONDS [ROUNDS]. See alternate.py.
"use strict";

const depth = 20;

let source = "";
for (const chain of "ab") {
  for (let level = 0; level < depth; level++) {
    source += `function ${chain}${level}(n) { return ${chain}${level + 1}(n) + 1; }\n`;
  }
  source += `function ${chain}${depth}(n) {
    let total = 0;
    for (let i = 0; i < n; i++) total = (total * 31 + i) | 0;
    return total & 0xffff;
  }\n`;
}
require("vm").runInThisContext(source, { filename: "chains.js" });

function main() {
  const end = Date.now() + 1000 * Number(process.argv[2]);
  let rounds = Number(process.argv[3] ?? -1);
  let total = 0;
  require("fs").writeSync(1, "ready\n");
  while (Date.now() < end && rounds-- !== 0) {
    for (let turn = 0; turn < 1000; turn++) total ^= a0(2000) + b0(2000);
  }
  return total;
}

main();
