#!/usr/bin/env bash
# Usage: tests/suites/package.sh [--clone]
# Tries what scripts/package made, in bare Debian roots: the tarball on Debian 11, and the .deb on Debian 13. With
# --clone, a bare Debian 12 also clones this repository, runs its demo and installs it. Needs root.
set -euo pipefail
cd "$(dirname "$0")/../.."

SONDE_ROOTS=$(mktemp -d /var/tmp/sonde-package-XXXXXX)
export SONDE_ROOTS
trap 'rm -rf --one-file-system "$SONDE_ROOTS"' EXIT
gcc -O2 -g -static examples/primes.c -o build-package/primes

dist=/sonde/build-package/dist
profile='cp /sonde/build-package/primes .; sonde record -g ./primes; sonde report --stdio >report
  grep -m 1 "main$" report; sonde flame -o flame.html'
annotate='sonde annotate --stdio >listing; grep -m 1 " ret" listing'
apt='apt-get -qq update; apt-get -qq install -y >/dev/null'

scripts/in-debian bullseye "tar -xf $dist/sonde-*.tar.gz --strip-components=1 -C /usr/local; $profile
  if sonde annotate --stdio 2>refusal; then exit 1; fi; grep 'install LLVM' refusal
  $apt libllvm16; $annotate"
echo "PASS: the tarball works as it is on Debian 11, and annotates once LLVM is there"

scripts/in-debian trixie "$apt $dist/sonde_*.deb; $profile; $annotate
  sonde archive -o packed.tar.zst; sonde report --stdio -i packed.tar.zst | cmp - report
  cd /usr/share; ls man/man1/sonde-record.1* bash-completion/completions/sonde zsh/vendor-completions/_sonde \
    fish/vendor_completions.d/sonde.fish doc/sonde/notices/libdw-dev"
echo "PASS: the .deb works on Debian 13"

[[ ${1:-} == --clone ]] || exit 0
scripts/in-debian bookworm "$apt --no-install-recommends git; git config --global safe.directory '*'
  git clone -q file:///sonde clone; clone/scripts/demo; cmake --build clone/build; cmake --install clone/build >/dev/null
  rm -rf clone; $profile; $annotate"
echo "PASS: a clone builds and installs on Debian 12"
