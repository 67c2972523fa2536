// Has the TypeScript compiler check the declarations of its own libraries again and again.
"use strict";

const typescript = require(process.argv[2]);

const options = { noEmit: true, target: typescript.ScriptTarget.ES2022, types: [] };
for (let round = 0; ; round++) {
  const program = typescript.createProgram([require.resolve(`${process.argv[2]}/lib/typescript.d.ts`)], options);
  typescript.getPreEmitDiagnostics(program);
  if (round === 0) console.log("ready");
}
