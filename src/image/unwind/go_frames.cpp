#include "image/unwind/go_frames.h"

namespace sonde::image {

std::optional<FrameRule> go_frame_rule(const GoTable& table, UnwindCpu cpu, LinkAddress address, bool is_caller) {
  const auto function = table.find(address);
  const auto size = function ? table.frame_size(*function, address) : std::nullopt;
  if (!size) return std::nullopt;

  // The scheduler starts afresh from mcall and morestack: the goroutine that called them may now run elsewhere.
  const std::string_view name = function->name;
  if ((function->starts_stack && name != "runtime.sigtramp") || name == "runtime.mcall" ||
      name == "runtime.morestack") {
    return FrameRule{.kind = FrameRule::Kind::outermost};
  }
  if (function->switches_stacks) {
    if (cpu == UnwindCpu::x86_32) return FrameRule{};
    return FrameRule{.kind = FrameRule::Kind::stack_switch, .has_frame_record = true};
  }
  // A signal handler fakes the call of these two. On arm64 it also moves the stack pointer, which no table records.
  const bool is_injected = name == "runtime.asyncPreempt" || name == "runtime.sigpanic";
  if (is_injected && cpu == UnwindCpu::arm64) return FrameRule{};

  const auto depth = static_cast<int64_t>(*size);
  // 32-bit Go keeps no frame pointers.
  if (cpu == UnwindCpu::x86_32) {
    FrameRule rule = fixed_frame_rule(cpu, depth + 4, -4);
    rule.is_signal_frame = is_injected;
    return rule;
  }
  FrameRule rule = depth == 0                 ? function_entry_rule(cpu)
                   : cpu == UnwindCpu::x86_64 ? fixed_frame_rule(cpu, depth + 8, -8, -16)
                                              : fixed_frame_rule(cpu, depth, -depth, -depth - 8);
  rule.is_signal_frame = is_injected;
  rule.has_frame_record = depth != 0;
  rule.may_lack_frame_record = !is_caller;
  return rule;
}

}  // namespace sonde::image
