#!/usr/bin/env bash
# Usage: tests/suites/package.sh [--build]
# Makes the .deb of build/, installs it in a bare Debian root with only what it depends on, and records and reports
# there. With --build, that root also clones this repository and configures and builds it from scripts/packages.txt.
# Needs root and debootstrap.
set -euo pipefail
cd "$(dirname "$0")/../.."

work=$(mktemp -d /var/tmp/sonde-package-XXXXXX)
trap 'rm -rf --one-file-system "$work"' EXIT
root=$work/root

# The mounts are in a namespace of their own, and so end with the command.
inside() {
  # shellcheck disable=SC2016
  unshare --mount bash -ec 'mount -t proc proc "$0/proc"; mount --rbind /sys "$0/sys"; mount --rbind /dev "$0/dev"
    exec chroot "$0" env DEBIAN_FRONTEND=noninteractive HOME=/root LC_ALL=C bash -eo pipefail -c "$1"' "$root" "$1"
}

cpack --config build/CPackConfig.cmake -B "$work"
mirror=$(awk '/^URIs:/ { print $2; exit }' /etc/apt/sources.list.d/debian.sources)
debootstrap --variant=minbase bookworm "$root" "$mirror" >"$work/log"
cp /etc/hosts "$root/etc"
cp -r /etc/apt/apt.conf.d "$root/etc/apt"
cp "$work"/sonde_*.deb "$root/root/sonde.deb"
gcc -O2 -g examples/primes.c -o "$root/root/primes"

inside 'apt-get -qq update; apt-get -qq install -y --no-install-recommends /root/sonde.deb' >>"$work/log"
main_job='cd /root; sonde record -g ./primes; sonde report --stdio >report; grep -m 1 "main$" report'
inside "$main_job
  sonde annotate --stdio >listing; test -s listing
  sonde flame -o flame.html; sonde archive -o packed.tar.zst; sonde report --stdio -i packed.tar.zst | cmp - report
  cd /usr/share; ls man/man1/sonde-record.1* bash-completion/completions/sonde zsh/vendor-completions/_sonde \
    fish/vendor_completions.d/sonde.fish"
echo "PASS: the package works in a bare root"

[[ ${1:-} == --build ]] || exit 0
git clone -q --bare . "$root/root/sonde.git"
inside 'apt-get -qq purge -y --auto-remove sonde; apt-get -qq install -y --no-install-recommends git
  git clone -q file:///root/sonde.git /root/clone; cd /root/clone; scripts/install-packages build
  cmake --preset release -DSONDE_TESTS=OFF -DCMAKE_BUILD_TYPE=Debug; cmake --build build; cmake --install build
  rm -rf /root/clone' >>"$work/log"
inside "$main_job"
echo "PASS: a clone builds and installs in a bare root"
