#include "image/unwind/code_patterns.h"

namespace sonde::image {
namespace arm64 {
namespace {

constexpr UnwindCpu cpu = UnwindCpu::arm64;

// 0, which is no instruction, outside the code.
uint32_t instruction_at(LinkedBytes code, LinkAddress address) {
  const ByteSpan bytes = code.from(address);
  return bytes.size() < sizeof(uint32_t) ? 0 : load<uint32_t>(bytes.data());
}

bool pushes_frame_record(uint32_t instruction) { return (instruction & 0xffc07fff) == 0xa9807bfd; }

CallSite call_before(LinkedBytes code, LinkAddress return_address) {
  const uint32_t instruction = instruction_at(code, return_address - 4);
  if (instruction >> 26 == 0x25) return {true, return_address - 4 + (static_cast<int32_t>(instruction << 6) >> 4)};
  return {.is_call = (instruction & 0xfefff000) == 0xd63f0000};  // blr, and its forms that check a signature.
}

// The kernel's vDSO leaves this stub without an unwind entry on purpose.
std::optional<FrameRule> signal_return_rule(LinkedBytes code, LinkAddress address) {
  constexpr uint64_t call_rt_sigreturn = 0xd4000001'd2801168;
  if (code.word_at(address) != call_rt_sigreturn) return std::nullopt;
  // The stack pointer is at a siginfo_t and a ucontext_t, which holds x0 to x30, sp and pc.
  constexpr uint64_t first_register = 128 + 176 + 8;
  FrameRule rule = fixed_frame_rule(cpu, 0, 0);
  rule.is_signal_frame = true;
  rule.return_register = register_roles(cpu).program_counter;
  for (uint8_t number = 0; number < followed_registers; ++number) {
    rule.saved.push_back({number, SavedRegister::RegisterRule::at_offset, first_register + 8 * number});
  }
  return rule;
}

// Only the table's head touches the stack: it pushes x16 and the link register, then jumps.
FrameRule linkage_stub_rule(LinkedBytes stubs, LinkAddress address) {
  constexpr uint32_t push_pair = 0xa9bf7bf0;
  constexpr uint64_t head_size = 32;
  const uint64_t offset = address - stubs.start;
  for (uint64_t earlier = 0; offset < head_size && earlier < offset; earlier += 4) {
    if (instruction_at(stubs, stubs.start + earlier) == push_pair) return fixed_frame_rule(cpu, 16, -8);
  }
  return function_entry_rule(cpu);
}

// When the function returns, the thread exits.
bool is_thread_start(LinkedBytes code, LinkAddress return_address) {
  constexpr uint64_t call_exit = 0xd4000001'd2800ba8;
  return code.word_at(return_address) == call_exit;
}

void add_function_starts(LinkedBytes code, LinkedBytes part, FunctionStarts& starts) {
  for (LinkAddress at = part.start; part.contains(at); at = at + 4) {
    const std::optional<LinkAddress> target = call_before(code, at + 4).target;
    if (target && code.contains(*target)) starts.called.push_back(*target);
    if (pushes_frame_record(instruction_at(code, at))) starts.others.push_back(at);
  }
}

}  // namespace
}  // namespace arm64

constinit const CodePatterns arm64_patterns = {arm64::call_before, arm64::signal_return_rule, arm64::linkage_stub_rule,
                                               arm64::is_thread_start, arm64::add_function_starts};

}  // namespace sonde::image
