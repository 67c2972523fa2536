#include <absl/container/flat_hash_set.h>

#include "image/unwind/code_patterns.h"
#include "image/unwind/x86_64_instruction.h"

namespace sonde::image {
namespace x86_64 {
namespace {

constexpr UnwindCpu cpu = UnwindCpu::x86_64;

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

std::optional<FrameRule> signal_return_rule(LinkedBytes code, LinkAddress address) {
  constexpr std::string_view call_rt_sigreturn("\x48\xc7\xc0\x0f\0\0\0\x0f\x05", 9);
  if (!as_text(code.from(address)).starts_with(call_rt_sigreturn)) return std::nullopt;
  // The stack pointer is at a ucontext_t, which holds the registers in this order.
  constexpr std::array<uint8_t, 17> order = {8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16};
  uint64_t offset = 40;
  FrameRule rule = fixed_frame_rule(cpu, 0, 0);
  rule.is_signal_frame = true;
  for (const uint8_t number : order) {
    rule.saved.push_back({number, SavedRegister::RegisterRule::at_offset, offset});
    offset += 8;
  }
  return rule;
}

// Lazy binding pushes the symbol's number and jumps to the table's head, which pushes one more word and jumps on.
FrameRule linkage_stub_rule(LinkedBytes stubs, LinkAddress address) {
  constexpr std::string_view push_memory = "\xff\x35";
  constexpr size_t longest_head = 32;
  const std::string_view ahead = as_text(stubs.from(address));
  uint64_t pushed = 0;
  if (ahead.starts_with('\xe9') || ahead.starts_with("\xf2\xe9") || ahead.starts_with(push_memory)) {
    pushed = 1;
  } else if (address - stubs.start < longest_head && as_text(stubs.from(address - 6)).starts_with(push_memory)) {
    pushed = 2;
  }
  return fixed_frame_rule(cpu, 8 + 8 * pushed, -8);
}

constexpr std::string_view prologue = "\x55\x48\x89\xe5";  // push %rbp; mov %rsp,%rbp

std::optional<FrameRule> frame_edge_rule(LinkedBytes code, LinkAddress address) {
  constexpr std::string_view branch_target = "\xf3\x0f\x1e\xfa";
  std::string_view ahead = as_text(code.from(address));
  if (ahead.starts_with(branch_target)) ahead.remove_prefix(branch_target.size());
  if (ahead.starts_with(prologue) || ahead.starts_with('\xc3')) return function_entry_rule(cpu);
  if (as_text(code.from(address - 1)).starts_with(prologue)) return fixed_frame_rule(cpu, 16, -8, -16);
  return std::nullopt;
}

// Every way out of a function agrees on its frame, so the first one that is understood will do. None leads through a
// call, which may never return, or may pop its arguments.
std::optional<TracedFrame> trace_frame(LinkedBytes code, LinkAddress address) {
  using Effect = Instruction::Effect;
  using FramePointer = TracedFrame::FramePointer;
  constexpr size_t max_instructions = 2000;

  std::vector<std::pair<LinkAddress, TracedFrame>> ways = {{address, {}}};
  absl::flat_hash_set<LinkAddress> seen;
  while (!ways.empty() && seen.size() < max_instructions) {
    auto [at, frame] = ways.back();
    ways.pop_back();
    if (!seen.insert(at).second) continue;
    const Instruction instruction = decode_instruction(code.from(at));
    if (instruction.effect == Effect::leaves || as_text(code.from(at)).starts_with(prologue)) {
      if (frame.return_offset >= 0 && frame.return_offset % 8 == 0) return frame;
      continue;
    }
    const LinkAddress next = at + instruction.length;
    switch (instruction.effect) {
      case Effect::unknown:
        continue;
      case Effect::jumps:
        ways.emplace_back(next + instruction.operand, frame);
        continue;
      case Effect::may_jump:
        ways.emplace_back(next + instruction.operand, frame);
        break;
      case Effect::changes_frame_pointer:
        frame.frame_pointer = FramePointer::lost;
        break;
      case Effect::pops_frame_pointer:  // From below the stack pointer, it was pushed on this way.
        frame.frame_pointer = frame.return_offset < 0 ? FramePointer::untouched : FramePointer::saved;
        frame.frame_pointer_offset = frame.return_offset;
        [[fallthrough]];
      case Effect::moves_stack:
        frame.return_offset += instruction.operand;
        break;
      default:
        break;
    }
    ways.emplace_back(next, frame);
  }
  return std::nullopt;
}

std::optional<LinkAddress> last_prologue(LinkedBytes code) {
  const size_t offset = as_text(code.bytes).rfind(prologue);
  return offset == std::string_view::npos ? std::nullopt : std::optional(code.start + offset);
}

}  // namespace
}  // namespace x86_64

constinit const CodePatterns x86_64_patterns = {x86_64::call_before,       x86_64::signal_return_rule,
                                                x86_64::linkage_stub_rule, x86_64::frame_edge_rule,
                                                x86_64::trace_frame,       x86_64::last_prologue};

}  // namespace sonde::image
