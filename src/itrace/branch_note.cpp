#include "itrace/branch_note.h"

#include <linux/perf_event.h>

namespace sonde::itrace {

bool samples_every_branch(const perfdata::Attr& attr) {
  return attr.type == perfdata::event_type::hardware && attr.config == PERF_COUNT_HW_BRANCH_INSTRUCTIONS &&
         !attr.freq && attr.sample_period == 1 && attr.samples(perfdata::sample_field::addr);
}

std::optional<BranchNote> BranchNote::of(const perfdata::Sample& sample) {
  if (sample.raw.size() != sizeof(BranchNote)) return std::nullopt;
  const auto note = load<BranchNote>(sample.raw.data());
  return note.mark == magic ? std::optional(note) : std::nullopt;
}

std::string BranchNote::flags_text() const {
  using namespace branch_flag;
  constexpr std::pair<uint32_t, const char*> kinds[] = {{call | async | interrupt, "hw int"},
                                                        {call | interrupt, "int"},
                                                        {back | interrupt, "iret"},
                                                        {call | syscall, "syscall"},
                                                        {back | syscall, "sysret"},
                                                        {call, "call"},
                                                        {back, "return"},
                                                        {conditional, "jcc"},
                                                        {async, "async"}};
  const std::string edge = flags & trace_begin ? "tr strt " : flags & trace_end ? "tr end  " : "";
  for (const auto& [kind, name] : kinds) {
    if ((flags & kind) == kind) return edge + name;
  }
  return edge + "jmp";
}

}  // namespace sonde::itrace
