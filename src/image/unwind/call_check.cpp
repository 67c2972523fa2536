#include "image/unwind/call_check.h"

#include "base/bytes.h"

namespace sonde::image {
namespace {

constexpr uint64_t longest_searched_function = 256 << 10;

// Any bytes that read as such a jump count. Few that are not one hit a given function.
bool has_jump_into(ByteSpan code, LinkAddress start, CodeRange callee) {
  const auto byte = [&](size_t at) { return std::to_integer<uint8_t>(code[at]); };
  const auto lands = [&](size_t end, int64_t distance) {
    return raw(start) + end + distance - raw(callee.start) < callee.size;
  };
  for (size_t at = 0; at + 2 <= code.size(); ++at) {
    const bool is_far = byte(at) == 0xe9 || (at > 0 && byte(at - 1) == 0x0f && byte(at) >> 4 == 0x8);
    if (is_far && at + 5 <= code.size() && lands(at + 5, load<int32_t>(&code[at + 1]))) return true;
    const uint64_t near_target = raw(start) + at + 2 + static_cast<int8_t>(byte(at + 1));
    if (byte(at) == 0xeb && near_target == raw(callee.start)) return true;
  }
  return false;
}

}  // namespace

CallEvidence check_call(const MappedCode& return_address, const MappedCode& callee) {
  const UnwindTable* table = return_address.table;
  const auto target = table ? table->call_before(return_address.address).target : std::nullopt;
  if (!target) return CallEvidence::unknown;
  if (table->is_linkage_stub(*target)) {
    const bool is_in_stub = callee.table == table && raw(callee.address) - raw(*target) < 16;
    return is_in_stub ? CallEvidence::leads_there : CallEvidence::leaves_file;
  }
  if (callee.table != table) return CallEvidence::leads_elsewhere;
  const auto called = table->function_at(*target), function = table->function_at(callee.address);
  if (!called || !function) return CallEvidence::unknown;
  if (called->start == function->start) return CallEvidence::leads_there;
  const ByteSpan code = table->code_of({called->start, std::min(called->size, longest_searched_function)});
  return has_jump_into(code, called->start, *function) ? CallEvidence::leads_there : CallEvidence::leads_elsewhere;
}

}  // namespace sonde::image
