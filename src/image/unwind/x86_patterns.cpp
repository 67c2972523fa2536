#include "image/unwind/code_patterns.h"

namespace sonde::image {
namespace x86 {
namespace {

// The length of a "call *operand", from its operand's first two bytes.
size_t indirect_call_length(uint8_t mod_rm, uint8_t index_byte) {
  const unsigned mode = mod_rm >> 6;
  const unsigned base = mod_rm & 7;
  if (mode == 3) return 2;
  const size_t length = base == 4 ? 3 : 2;
  if (mode == 1) return length + 1;
  const bool has_no_base = (base == 4 ? index_byte & 7 : base) == 5;
  return mode == 2 || has_no_base ? length + 4 : length;
}

CallSite call_before(LinkedBytes code, LinkAddress return_address) {
  const ByteSpan before = code.before(return_address);
  const auto byte = [&](size_t back) { return back == 0 ? uint8_t{} : load<uint8_t>(&before[before.size() - back]); };
  if (before.size() >= 5 && byte(5) == 0xe8) {
    const LinkAddress target = return_address + load<int32_t>(before.last(4).data());
    // A target elsewhere may also be the tail of other instructions, so it is not relied on.
    return {true, code.contains(target) ? std::optional(target) : std::nullopt};
  }
  for (size_t length = 2; length <= std::min<size_t>(7, before.size()); ++length) {
    if (byte(length) == 0xff && (byte(length - 1) & 0x38) == 0x10 &&
        indirect_call_length(byte(length - 1), byte(length - 2)) == length) {
      return {.is_call = true};
    }
  }
  return {};
}

// `order` is that in which the kernel has saved the registers, from `offset` above the stack pointer.
FrameRule signal_frame_rule(UnwindCpu cpu, uint64_t offset, std::initializer_list<uint8_t> order) {
  FrameRule rule = fixed_frame_rule(cpu, 0, 0);
  rule.is_signal_frame = true;
  for (const uint8_t number : order) {
    if (number < followed_registers) rule.saved.push_back({number, SavedRegister::RegisterRule::at_offset, offset});
    offset += register_roles(cpu).word_size;
  }
  return rule;
}

std::optional<FrameRule> signal_return_rule_64(LinkedBytes code, LinkAddress address) {
  constexpr std::string_view call_rt_sigreturn("\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9);
  if (!as_text(code.from(address)).starts_with(call_rt_sigreturn)) return std::nullopt;
  return signal_frame_rule(UnwindCpu::x86_64, 40, {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16});
}

// The stack pointer is at the signal's number. The registers follow that, or else a siginfo_t and a ucontext_t's start.
std::optional<FrameRule> signal_return_rule_32(LinkedBytes code, LinkAddress address) {
  constexpr std::string_view call_sigreturn("\x58\xb8\x77\0\0\0\xcd\x80", 8),
      call_rt_sigreturn("\xb8\xad\0\0\0\xcd\x80", 7);
  constexpr uint64_t segments_size = 16, before_rt_registers = 12 + 128 + 20;
  constexpr uint8_t other = UINT8_MAX;
  const std::string_view ahead = as_text(code.from(address));
  if (!ahead.starts_with(call_sigreturn) && !ahead.starts_with(call_rt_sigreturn)) return std::nullopt;
  return signal_frame_rule(UnwindCpu::x86_32,
                           segments_size + (ahead.starts_with(call_sigreturn) ? 4 : before_rt_registers),
                           {7, 6, 5, 4, 3, 2, 1, 0, other, other, 8});
}

// Lazy binding pushes the symbol's number and jumps to the table's head, which pushes one more word and jumps on.
template <UnwindCpu cpu>
FrameRule linkage_stub_rule(LinkedBytes stubs, LinkAddress address) {
  constexpr size_t longest_head = 32;
  constexpr int64_t word = register_roles(cpu).word_size;
  const auto pushes_memory = [&](LinkAddress at) {
    return as_text(stubs.from(at)).starts_with("\xff\x35") || as_text(stubs.from(at)).starts_with("\xff\xb3");
  };
  const std::string_view ahead = as_text(stubs.from(address));
  uint64_t pushed = 0;
  if (ahead.starts_with('\xe9') || ahead.starts_with("\xf2\xe9") || pushes_memory(address)) {
    pushed = 1;
  } else if (address - stubs.start < longest_head && pushes_memory(address - 6)) {
    pushed = 2;
  }
  return fixed_frame_rule(cpu, word * (1 + pushed), -word);
}

// After the system call, the child clears its frame pointer, as the ABI asks of an outermost frame.
bool is_thread_start(LinkedBytes code, LinkAddress return_address) {
  constexpr size_t window = 20;
  const ByteSpan before = code.before(return_address);
  const std::string_view text = as_text(before.last(std::min(before.size(), window)));
  const size_t system_call = std::min(text.find("\x0f\x05"), text.find("\xcd\x80"));
  return system_call != text.npos && text.find("\x31\xed", system_call) != text.npos;
}

template <UnwindCpu cpu>
void add_function_starts(LinkedBytes code, LinkedBytes part, FunctionStarts& starts) {
  const std::string_view text = as_text(part.bytes);
  const auto add_target = [&](size_t operand, std::vector<LinkAddress>& list) {
    if (operand + 4 > text.size()) return;
    const int32_t distance = load<int32_t>(&part.bytes[operand]);
    const LinkAddress target = part.start + operand + 4 + distance;
    if (distance != 0 && code.contains(target)) list.push_back(target);
  };
  for (size_t at = text.find('\xe8'); at != text.npos; at = text.find('\xe8', at + 1))
    add_target(at + 1, starts.called);
  const std::string_view prologue = cpu == UnwindCpu::x86_64 ? "\x55\x48\x89\xe5" : "\x55\x89\xe5";
  // Where gcc realigns the stack, the prologue comes late, after a push of a copy of the return address.
  const std::string_view copy_return_address = cpu == UnwindCpu::x86_64 ? "\xff\x72\xf8" : "\xff\x71\xfc";
  for (size_t at = text.find(prologue); at != text.npos; at = text.find(prologue, at + 1)) {
    if (!as_text(code.before(part.start + at)).ends_with(copy_return_address)) starts.others.push_back(part.start + at);
  }
  // Code at a fixed address takes a function's address as a number, which it moves into a register or pushes.
  constexpr uint64_t lowest_fixed_address = 0x40'0000;
  for (size_t at = 1; raw(code.start) >= lowest_fixed_address && at + 5 <= text.size(); ++at) {
    const LinkAddress number{load<uint32_t>(&part.bytes[at + 1])};
    const bool takes_number = ((text[at] & 0xf8) == 0xb8) + (text[at] == '\x68') + (text[at - 1] == '\xc7') > 0;
    if (takes_number && code.contains(number)) starts.others.push_back(number);
  }
  if (cpu != UnwindCpu::x86_64) return;
  // A lea from the instruction pointer is how other code does.
  for (size_t at = text.find('\x8d', 1); at < text.size() - 1; at = text.find('\x8d', at + 1)) {
    if ((text[at - 1] & 0xfb) == 0x48 && (text[at + 1] & 0xc7) == 0x05) add_target(at + 2, starts.others);
  }
}

}  // namespace
}  // namespace x86

constinit const CodePatterns x86_64_patterns = {x86::call_before, x86::signal_return_rule_64,
                                                x86::linkage_stub_rule<UnwindCpu::x86_64>, x86::is_thread_start,
                                                x86::add_function_starts<UnwindCpu::x86_64>};
constinit const CodePatterns x86_32_patterns = {x86::call_before, x86::signal_return_rule_32,
                                                x86::linkage_stub_rule<UnwindCpu::x86_32>, x86::is_thread_start,
                                                x86::add_function_starts<UnwindCpu::x86_32>};

}  // namespace sonde::image
