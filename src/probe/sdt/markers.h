// SDT markers: places that a program's authors marked for tracing, each with its arguments.
#pragma once
#include "probe/fetch.h"

namespace sonde::probe {

struct Marker {
  std::string provider;
  std::string name;
  LinkAddress address{};
  std::optional<LinkAddress> semaphore;  // The program skips the marker while this counter is 0.
  std::string arguments;                 // In the assembler's syntax: "-4@%edx 8@-24(%rbp)".
};

std::vector<Marker> read_markers(const image::ElfFile& file);
// In the kernel's syntax, with its semaphore.
Result<std::string> place_of_marker(Target& target, const Marker& marker);

// Named arg1, arg2 and so on. An error stands for each one that the kernel cannot fetch.
std::vector<Result<Fetch>> marker_arguments(const Target& target, const Marker& marker);

}  // namespace sonde::probe
