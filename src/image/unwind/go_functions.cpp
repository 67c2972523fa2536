#include "image/unwind/go_functions.h"

#include <ranges>

#include "image/unwind/leb128.h"

namespace sonde::image {
namespace {

constexpr uint32_t go_1_18_magic = 0xfffffff0;
constexpr uint32_t go_1_20_magic = 0xfffffff1;
constexpr size_t go_row_size = 8;  // The offsets of a function's code and of its description.
constexpr uint8_t go_top_frame = 1;
constexpr uint8_t go_writes_stack_pointer = 2;

ByteReader reader_at(ByteSpan bytes, uint64_t offset) {
  ByteReader reader(bytes);
  reader.take(offset);
  return reader;
}

}  // namespace

GoFunctions::GoFunctions(UnwindCpu cpu, ByteSpan table, ByteSpan module) : cpu_(cpu) {
  ByteReader header(table);
  const auto magic = header.read<uint32_t>();
  header.take(2);
  instruction_unit_ = header.read<uint8_t>();
  const auto pointer_size = header.read<uint8_t>();
  const auto count = header.read<uint64_t>();
  header.take(8);  // The number of files.
  text_ = LinkAddress{header.read<uint64_t>()};
  names_ = reader_at(table, header.read<uint64_t>()).rest();
  header.take(16);  // Units and files.
  values_ = reader_at(table, header.read<uint64_t>()).rest();
  functions_ = reader_at(table, header.read<uint64_t>()).rest();

  constexpr size_t text_in_module = 176;
  if (raw(text_) == 0) text_ = LinkAddress{reader_at(module, text_in_module).read<uint64_t>()};
  flags_offset_ = magic == go_1_18_magic ? 37 : 41;
  // One more row gives the end of the last function.
  if (header.ok() && (magic == go_1_18_magic || magic == go_1_20_magic) && pointer_size == 8 && raw(text_) != 0 &&
      count < functions_.size() / go_row_size) {
    count_ = count;
  }
}

std::optional<GoFunctions::Function> GoFunctions::find(LinkAddress address) const {
  const auto start_of = [&](uint32_t row) { return text_ + load<uint32_t>(&functions_[row * go_row_size]); };
  const auto rows = std::views::iota(uint32_t{0}, static_cast<uint32_t>(count_));
  const auto before = std::ranges::upper_bound(rows, address, {}, start_of) - rows.begin();
  if (before == 0 || address >= start_of(before)) return std::nullopt;
  const uint32_t row = before - 1;

  ByteReader reader = reader_at(functions_, load<uint32_t>(&functions_[row * go_row_size + 4]));
  const ByteSpan description = reader.take(flags_offset_ + 1);
  if (!reader.ok()) return std::nullopt;
  return Function{.range = {start_of(row), start_of(row + 1) - start_of(row)},
                  .name = reader_at(names_, load<uint32_t>(&description[4])).read_c_string(),
                  .frame_sizes = load<uint32_t>(&description[16]),
                  .flags = load<uint8_t>(&description[flags_offset_])};
}

// The values are pairs: a change of size, with its sign in the lowest bit, and how much code the new size holds for.
std::optional<uint64_t> GoFunctions::frame_size(const Function& function, LinkAddress address) const {
  if (function.frame_sizes == 0) return std::nullopt;
  ByteReader reader = reader_at(values_, function.frame_sizes);
  uint64_t size = UINT64_MAX;
  for (LinkAddress end = function.range.start; end <= address;) {
    const uint64_t change = read_uleb128(reader);
    size += (change >> 1) ^ -(change & 1);
    end = end + read_uleb128(reader) * instruction_unit_;
    if (change == 0 || !reader.ok()) return std::nullopt;
  }
  return size < INT32_MAX ? std::optional(size) : std::nullopt;
}

std::optional<CodeRange> GoFunctions::function_at(LinkAddress address) const {
  const auto function = find(address);
  return function ? std::optional(function->range) : std::nullopt;
}

std::vector<Symbol> GoFunctions::symbols() const {
  std::vector<Symbol> all;
  for (uint64_t row = 0; row < count_; ++row) {
    const auto function = find(text_ + load<uint32_t>(&functions_[row * go_row_size]));
    if (function && !function->name.empty())
      all.push_back({function->range.start, function->range.size, function->name});
  }
  return all;
}

std::optional<FrameRule> GoFunctions::rule_at(LinkAddress address, bool is_caller) const {
  const auto function = find(address);
  const auto size = function ? frame_size(*function, address) : std::nullopt;
  if (!size) return std::nullopt;

  // The scheduler starts afresh from mcall and morestack: the goroutine that called them may now run elsewhere.
  const std::string_view name = function->name;
  if (((function->flags & go_top_frame) && name != "runtime.sigtramp") || name == "runtime.mcall" ||
      name == "runtime.morestack") {
    return FrameRule{.kind = FrameRule::Kind::outermost};
  }
  if (function->flags & go_writes_stack_pointer) {
    return FrameRule{.kind = FrameRule::Kind::stack_switch, .has_frame_record = true};
  }
  // A signal handler fakes the call of these two. On arm64 it also moves the stack pointer, which no table records.
  const bool is_injected = name == "runtime.asyncPreempt" || name == "runtime.sigpanic";
  if (is_injected && cpu_ == UnwindCpu::arm64) return FrameRule{};

  const auto depth = static_cast<int64_t>(*size);
  FrameRule rule = depth == 0                  ? function_entry_rule(cpu_)
                   : cpu_ == UnwindCpu::x86_64 ? fixed_frame_rule(cpu_, depth + 8, -8, -16)
                                               : fixed_frame_rule(cpu_, depth, -depth, -depth - 8);
  rule.is_signal_frame = is_injected;
  rule.has_frame_record = depth != 0;
  rule.may_lack_frame_record = !is_caller;
  return rule;
}

}  // namespace sonde::image
