<?php
// Usage: alternate.php SECONDS [ROUNDS]. As alternate.py.
const DEPTH = 20;

foreach (['a', 'b'] as $chain) {
    for ($level = 0; $level < DEPTH; $level++) {
        eval(sprintf("function %s%d(\$n) {\n return %s%d(\$n) + 1;\n}", $chain, $level, $chain, $level + 1));
    }
    eval("function $chain$level(\$n) {\n \$total = 0;\n for (\$i = 0; \$i < \$n; \$i++) \$total += \$i * \$i;\n return \$total;\n}");
}

function main(float $seconds, int $rounds): void
{
    $end = hrtime(true) + $seconds * 1e9;
    echo "ready\n";
    while (hrtime(true) < $end && $rounds-- != 0) {
        for ($turn = 0; $turn < 1000; $turn++) {
            a0(500);
            b0(500);
        }
    }
}

main((float) $argv[1], (int) ($argv[2] ?? -1));
