// Code for made-up recordings that needs no binary: a kernel of four functions, which a kallsyms file names.
#pragma once
#include <array>

#include "support/recording_builder.h"

namespace sonde::testing {

struct MadeUpKernel {
  static constexpr uint64_t start = 0xffffffff81000000;
  static constexpr std::array<std::string_view, 4> usual_names = {"main", "parse", "scan", "emit"};
  static constexpr uint64_t in_main = start + 0x110, in_parse = start + 0x210, in_scan = start + 0x310,
                            in_emit = start + 0x410;

  static std::string kallsyms(const std::array<std::string_view, 4>& names = usual_names);
  static void add_map(RecordingBuilder& built);
  // The stack has the sampled address first. `sample` gives the other fields.
  static void add_sample(RecordingBuilder& built, perfdata::Origin origin, std::vector<uint64_t> stack, uint64_t period,
                         size_t event, perfdata::Sample sample = {});
};

}  // namespace sonde::testing
