#include "runtimes/ruby/hidden_symbols.h"

#include <set>

#include "image/unwind/elf_unwind_table.h"

namespace sonde::runtimes::ruby {
namespace {

// Where the instructions point that have such an opcode, and after it a distance of four bytes. Nothing is decoded, so
// some of these are made of other instructions' bytes.
template <size_t OpcodeSize, typename IsWanted>
std::set<LinkAddress> relative_targets(const RuntimeBinary& binary, std::string_view function, IsWanted is_wanted) {
  const ByteSpan code = bytes_of(binary, function);
  std::set<LinkAddress> targets;
  for (size_t at = 0; at + OpcodeSize + 4 <= code.size(); ++at) {
    if (!is_wanted(load<uint32_t>(&code[at]))) continue;
    const int64_t distance = load<int32_t>(&code[at + OpcodeSize]);
    targets.insert(binary.exported().at(function).start + (at + OpcodeSize + 4 + distance));
  }
  return targets;
}

}  // namespace

ByteSpan bytes_of(const RuntimeBinary& binary, std::string_view exported_symbol) {
  const auto found = binary.exported().find(exported_symbol);
  if (found == binary.exported().end()) return {};
  const ByteSpan rest = binary.file().bytes_from(found->second.start);
  return rest.first(std::min<uint64_t>(rest.size(), found->second.size));
}

// It is the only variable that ruby_vm_at_exit reads.
std::optional<LinkAddress> find_vm_pointer(const RuntimeBinary& binary) {
  if (const auto named = binary.find("ruby_current_vm_ptr")) return named->start;
  const auto loads_any_register = [](uint32_t bytes) { return (bytes & 0xc7fffb) == 0x058b48; };
  std::set<LinkAddress> read = relative_targets<3>(binary, "ruby_vm_at_exit", loads_any_register);
  const image::Section* variables = binary.file().section(".bss");
  std::erase_if(read, [variables](LinkAddress address) { return !variables || !variables->contains(address); });
  return read.size() == 1 ? std::optional(*read.begin()) : std::nullopt;
}

// rb_iseq_eval pushes a frame, and ends with a jump to it.
std::optional<image::CodeRange> find_evaluator(const RuntimeBinary& binary) {
  if (const auto named = binary.find("rb_vm_exec")) return named;
  const auto table = image::make_unwind_table(binary.file());
  if (!table) return std::nullopt;
  const image::FrameRule at_entry = image::function_entry_rule(image::UnwindCpu::x86_64);
  const auto jumps = [](uint32_t bytes) { return (bytes & 0xff) == 0xe9; };
  std::set<LinkAddress> targets = relative_targets<1>(binary, "rb_iseq_eval", jumps);
  // A part that the compiler has moved away as cold starts with a frame in place.
  std::erase_if(targets, [&](LinkAddress target) {
    const auto function = table->function_at(target);
    return !function || function->start != target || table->rule_at(target, false).cfa_offset != at_entry.cfa_offset;
  });
  return targets.size() == 1 ? table->function_at(*targets.begin()) : std::nullopt;
}

}  // namespace sonde::runtimes::ruby
