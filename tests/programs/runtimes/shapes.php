<?php
// Usage: shapes.php SECONDS. Runs PHP in each of the ways that it can be reached, in turn.
namespace Shop;

function spin(): int
{
    for ($total = $i = 0; $i < 300000; $i++) $total += $i * $i % 7; // The hot line.
    return $total;
}

trait Priced
{
    public function price(): void { spin(); }
}

class Größe
{
    use Priced;

    public function __construct() { spin(); }
    public function __call(string $name, array $arguments): void { spin(); }
    public static function packs(string $noise): void { gzdeflate($noise, 9); }
}

class Other
{
    use Priced;
}

function inner_generator(): \Generator { yield spin(); }
function outer_generator(): \Generator { yield from inner_generator(); }
function in_fiber(): void { spin(); }

function sorts_in_c(): void
{
    $pair = [1, 2];
    usort($pair, fn () => spin());
}

function main(float $seconds): void
{
    $end = microtime(true) + $seconds;
    $noise = random_bytes(1 << 17);
    echo "ready\n";
    while (microtime(true) < $end) {
        $item = new Größe();
        $item->price();
        $item->missing();
        (new Other())->price();
        Größe::packs($noise);
        foreach (outer_generator() as $_);
        sorts_in_c();
        if (PHP_VERSION_ID >= 80100) (new \Fiber('Shop\in_fiber'))->start();
    }
}

main((float) $argv[1]);
