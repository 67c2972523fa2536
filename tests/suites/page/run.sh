#!/usr/bin/env bash
# Usage: PROFILER=PATH run.sh [chromium | firefox]...
# Drives the page of `view` and `flame` in browsers, and compares its figures with those of report, annotate and diff.
set -euo pipefail
PROFILER=$(realpath "${PROFILER:?name the program under test}")
cd "$(dirname "$0")"
[[ node_modules/.package-lock.json -nt package-lock.json ]] || npm ci --ignore-scripts --loglevel=error

RECORDINGS=$(mktemp -d)
trap 'rm -rf "$RECORDINGS"' EXIT
export PROFILER RECORDINGS HOME=$RECORDINGS DEBUGINFOD_URLS=
cp ../../programs/{shop.cpp,burn.h} "$RECORDINGS"
(
  cd "$RECORDINGS"
  c++ -O1 -g -pthread shop.cpp -o shop
  record() { "$PROFILER" record -q -g -F 999 "$@"; }
  record -e cpu-clock -o old.data ./shop 100
  record -e cpu-clock -o new.data ./shop 400
  record --off-cpu -o waits.data ./shop 100
  record --heap -o heap.data ./shop 1
  record -e cpu-clock --cmdline -o build.data c++ -O1 -I "$PWD/a/long/way/from/here" -c "$PWD/shop.cpp" -o shop.o
)

(($#)) || set -- chromium firefox
for browser in "$@"; do
  PAGE_BROWSER=$browser node --test-reporter=spec page.test.js
done
