#include "runtimes/ruby/layout.h"

#include <elf.h>

#include <fmt/format.h>

#include "base/byte_reader.h"
#include "base/text.h"
#include "runtimes/ruby/hidden_symbols.h"

namespace sonde::runtimes::ruby {
namespace {

constexpr Layout known_layouts[] = {
#include "runtimes/ruby/offsets.inc"
};

}  // namespace

Result<Build> recognize_build(const RuntimeBinary& binary) {
  ByteReader version(bytes_of(binary, "ruby_api_version"));
  const auto major = version.read<uint32_t>(), minor = version.read<uint32_t>();
  const auto refuse = [&](std::string_view kind, std::string_view reason) {
    return fail({}, fmt::format("{} {}.{} ({}) cannot be read, {}", kind, major, minor, base_name(binary.file().path()),
                                reason));
  };
  const auto* const layout = std::ranges::find(known_layouts, major * 100LL + minor, &Layout::version);
  if (layout == std::end(known_layouts)) {
    const int32_t first = known_layouts[0].version, last = std::end(known_layouts)[-1].version;
    return refuse("version", fmt::format("only {}.{} to {}.{}", first / 100, first % 100, last / 100, last % 100));
  }
  if (ByteReader(bytes_of(binary, "ruby_patchlevel")).read<int32_t>() < 0)
    return refuse("a preview of", "only releases");
  // A ractor has locks before its list of threads, and their size depends on the machine.
  if (binary.file().machine() != EM_X86_64) return refuse("this build of", "only those for x86-64");
  const std::optional<LinkAddress> vm_pointer = find_vm_pointer(binary);
  const std::optional<image::CodeRange> evaluator = find_evaluator(binary);
  if (!vm_pointer || !evaluator) return refuse("this stripped build of", "as its VM was not found");
  return Build{*layout, *vm_pointer, *evaluator};
}

}  // namespace sonde::runtimes::ruby
