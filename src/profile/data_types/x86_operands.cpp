#include "profile/data_types/x86_operands.h"

#include <algorithm>

#include "base/text.h"

namespace sonde::profile {
namespace {

X86Operand x86_register(std::string_view name) {
  using enum X86Operand::Kind;
  static constexpr std::string_view names[x86::register_count][5] = {
      {"rax", "eax", "ax", "al", "ah"}, {"rdx", "edx", "dx", "dl", "dh"}, {"rcx", "ecx", "cx", "cl", "ch"},
      {"rbx", "ebx", "bx", "bl", "bh"}, {"rsi", "esi", "si", "sil"},      {"rdi", "edi", "di", "dil"},
      {"rbp", "ebp", "bp", "bpl"},      {"rsp", "esp", "sp", "spl"},      {"r8", "r8d", "r8w", "r8b"},
      {"r9", "r9d", "r9w", "r9b"},      {"r10", "r10d", "r10w", "r10b"},  {"r11", "r11d", "r11w", "r11b"},
      {"r12", "r12d", "r12w", "r12b"},  {"r13", "r13d", "r13w", "r13b"},  {"r14", "r14d", "r14w", "r14b"},
      {"r15", "r15d", "r15w", "r15b"}};
  if (name.size() < 2 || name.front() != '%') return {};
  for (int which = 0; which < x86::register_count; ++which) {
    const auto* found = std::ranges::find(names[which], name.substr(1));
    if (found != std::end(names[which])) return {found == names[which] ? whole_register : part_of_register, which};
  }
  return {};
}

int64_t x86_number(std::string_view text) {
  const bool is_negative = text.starts_with('-');
  const uint64_t size = parse_unsigned(text.substr(is_negative)).value_or(0);
  return static_cast<int64_t>(is_negative ? 0 - size : size);
}

X86Operand x86_operand(std::string_view text, std::optional<uint64_t> datum) {
  using enum X86Operand::Kind;
  if (text.starts_with('*')) text.remove_prefix(1);
  if (text.starts_with('$')) return {.kind = number, .number = x86_number(text.substr(1))};
  const bool is_per_thread = text.starts_with("%fs:") || text.starts_with("%gs:");
  if (text.find(':') != std::string_view::npos) take_until(text, ':');
  if (text.starts_with('%') || text.starts_with('{')) return x86_register(text);
  X86Operand operand{.kind = is_per_thread ? thread_memory : memory, .number = x86_number(take_until(text, '('))};
  text = take_until(text, ')');
  const std::string_view base = take_until(text, ',');
  if (base == "%rip") operand.number = static_cast<int64_t>(datum.value_or(0));
  operand.base = x86_register(base).base;
  operand.index = x86_register(take_until(text, ',')).base;
  if (!text.empty()) operand.scale = x86_number(text);
  return operand;
}

}  // namespace

std::vector<X86Operand> x86_operands(const image::Instruction& instruction) {
  std::vector<X86Operand> operands;
  const std::string_view text = instruction.operands;
  bool is_inside = false;
  for (size_t start = 0, at = 0; at <= text.size() && !text.empty(); ++at) {
    if (at < text.size() && (text[at] == '(' || text[at] == ')')) is_inside = text[at] == '(';
    if (at < text.size() && (is_inside || text[at] != ',')) continue;
    operands.push_back(x86_operand(trim(text.substr(start, at - start)), instruction.datum));
    start = at + 1;
  }
  return operands;
}

}  // namespace sonde::profile
