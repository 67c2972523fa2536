#include "resolve/unwinding/unwind_stats.h"

#include <fmt/format.h>

#include "base/text.h"
#include "image/unwind/stack_walker.h"
#include "image/unwind/unwind_table.h"
#include "kernel/bpf/frame_walk_types.h"

namespace sonde::resolve {

uint64_t UnwindStats::truncated() const {
  uint64_t sum = 0;
  for (const auto& [cause, count] : truncations) sum += count;
  return sum;
}

void UnwindStats::add(const UnwindStats& other) {
  whole += other.whole;
  copy_size = std::max(copy_size, other.copy_size);
  size_limit = std::max(size_limit, other.size_limit);
  for (const auto& [cause, count] : other.truncations) truncations[cause] += count;
}

namespace {

// The commonest cause, and the code in which it is commonest.
std::pair<Truncation, const Dso*> main_truncation(const UnwindStats& stats) {
  absl::flat_hash_map<Truncation, uint64_t> by_cause;
  for (const auto& [key, count] : stats.truncations) by_cause[key.first] += count;
  return std::ranges::max_element(stats.truncations, {},
                                  [&](const auto& entry) {
                                    const auto [cause, dso] = entry.first;
                                    return std::tuple(by_cause.at(cause), cause, entry.second, dso ? dso->path() : "");
                                  })
      ->first;
}

bool is_jvm(const Dso& dso) { return dso.path().ends_with("/libjvm.so"); }

// Whether the options of gcc and clang can change the code.
bool takes_compiler_flags(const Dso* dso) {
  if (!dso || dso->kind() != Dso::Kind::file || is_jvm(*dso) || !dso->image()) return false;
  return dso->image()->unwind_table() && !dso->image()->unwind_table()->is_go();
}

std::string describe_dead_end(Truncation cause, const Dso* dso) {
  if (!dso)
    return "most were in code that no mapping was recorded for; record again, with a larger -m if records were lost";
  if (dso->kind() != Dso::Kind::file || is_jvm(*dso)) {
    return "most stop in a runtime's generated code, which keeps no frame pointers; record -g gets through that of "
           "Java 17 and later; otherwise let record --jit start the program, or turn them on in the runtime";
  }
  const std::string name = printable(dso->path());
  if (!dso->image()) return fmt::format("most stop in {}, which could not be read; make that build available", name);
  if (!dso->image()->unwind_table()) {
    return fmt::format("most stop in {}, and only x86 and arm64 code is unwound; use --call-graph fp", name);
  }
  if (cause == Truncation::no_caller || !takes_compiler_flags(dso)) {
    return fmt::format("most stop in {}, at a frame with no caller on its stack, such as the first of a coroutine",
                       name);
  }
  return fmt::format(
      "most stop at code in {} that has no usable unwind entry; build it with "
      "-fasynchronous-unwind-tables, or install its debug file",
      name);
}

std::string describe_short_copy(uint32_t copy_size, const Dso* dso) {
  constexpr uint32_t nearly_fullest_copy = 60 << 10;
  std::string text = fmt::format("most go on beyond what the kernel copied (up to {} KB)", copy_size >> 10);
  text += "; record -g as root, or with --pause, to copy whole stacks";
  if (copy_size < nearly_fullest_copy) text += ", or copy more with a lower -F or a larger -m";
  return takes_compiler_flags(dso) ? text + ", or build with -fno-omit-frame-pointer" : text;
}

std::string describe_main_cause(const UnwindStats& stats) {
  const auto [cause, dso] = main_truncation(stats);
  switch (cause) {
    case Truncation::skid:
      return "a precise event (:p, :P, PEBS or IBS) has its stack copied some instructions after its address, and "
             "these "
             "did not fit together; for whole stacks, record -g with an event that is not precise, such as cycles";
    case Truncation::not_unwound:
      return "samples came faster than they could be unwound; lower -F, or use --call-graph fp";
    case Truncation::return_probe:
      return "most stop at a function that has a return probe, whose return address the kernel has replaced; remove "
             "the probe, or use --call-graph fp on Linux 6.11 or later";
    case Truncation::deeper_than_kernel_walk:
      return "most have more frames than the kernel follows; raise kernel.perf_event_max_stack with sysctl";
    case Truncation::deeper_than_limit:
      return fmt::format("most are deeper than the {} KB that are copied at this rate; a lower -F allows up to 8 MB",
                         stats.size_limit >> 10);
    case Truncation::too_many_frames:
      return fmt::format("most have more than the {} frames that a sample can hold", image::StackWalker::max_frames);
    case Truncation::too_many_script_frames:
      return fmt::format("most have more than the {} script frames that are copied", int{max_copied_frames});
    case Truncation::in_runtime:
      return "most stop in Java or JavaScript code that was between two frames, or was gone before it could be read, "
             "or in a virtual thread whose older frames were in the heap";
    case Truncation::no_stack:
      return "most were taken while a process started or ended, when its stack could not be read";
    case Truncation::no_room:
      return "deep stacks came faster than they could be taken in; lower -F";
    case Truncation::other_stack:
      return "most run on a stack of their own, as coroutines and some signal handlers do, of which 64 KB are copied; "
             "frame pointers lead further";
    case Truncation::deeper_than_copy:
      return describe_short_copy(stats.copy_size, dso);
    default:
      return describe_dead_end(cause, dso);
  }
}

}  // namespace

std::optional<std::string> describe_truncation(const UnwindStats& stats, std::string_view fate) {
  if (stats.truncated() == 0) return std::nullopt;
  const double percent = 100.0 * stats.truncated() / stats.total();
  return fmt::format("{} of stacks ({} of {}) {}: {}", percent < 0.1 ? "under 0.1%" : fmt::format("{:.1f}%", percent),
                     stats.truncated(), stats.total(), fate, describe_main_cause(stats));
}

}  // namespace sonde::resolve
