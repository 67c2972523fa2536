#include "image/unwind/assembled_code.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "image/unwind/elf_unwind_table.h"

namespace sonde::testing {

AssembledCode::AssembledCode(image::UnwindCpu cpu, std::string_view assembly) : cpu_(cpu) {
  sandbox_.write("code.s", assembly);
  const std::string symbols = sandbox_.must(
      fmt::format("clang --target={}-linux-gnu -c code.s; ld.lld --eh-frame-hdr -e 0 code.o -o code; nm code",
                  cpu == image::UnwindCpu::x86_64 ? "x86_64" : "aarch64"));
  for (std::string_view rest = symbols; !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    const uint64_t address = parse_hex(take_word(line)).value();
    take_word(line);
    if (const std::string_view label = trim(line); !label.starts_with('$')) addresses_[std::string(label)] = address;
  }
  file_ = image::ElfFile::open(sandbox_.path("code")).value();
  table_ = image::make_unwind_table(*file_);
}

void AssembledCode::replace_table(std::unique_ptr<image::UnwindTable> table) {
  walker_ = {};
  table_ = std::move(table);
}

image::MappedCode AssembledCode::find(RuntimeAddress address) {
  if (raw(address) + 1 - generated < (1 << 20)) return {image::MappedCode::Kind::generated};
  const LinkAddress linked{raw(address)};
  return file_->file_offset(linked) ? image::MappedCode{image::MappedCode::Kind::file, table_.get(), linked}
                                    : image::MappedCode{};
}

std::string AssembledCode::walk(const Thread& thread) {
  image::ThreadSnapshot snapshot{
      .cpu = cpu_, .stack = std::as_bytes(std::span(thread.stack)), .kernel_walk = thread.kernel_walk};
  for (const auto& [number, value] : thread.registers) snapshot.registers.set(number, value);
  snapshot.registers.set(register_roles(cpu_).stack_pointer, thread.sp);
  snapshot.registers.set(register_roles(cpu_).program_counter, (*this)[thread.at]);
  const image::StackEnd end = walker_.walk(snapshot, *this);

  std::vector<std::string> words;
  for (const image::StackFrame& frame : walker_.frames()) {
    const auto named =
        std::ranges::find_if(addresses_, [&](auto& entry) { return entry.second == raw(frame.address); });
    words.push_back(named == addresses_.end() ? fmt::format("{:x}", raw(frame.address)) : named->first);
  }
  if (end != image::StackEnd::entry_point)
    words.emplace_back(end == image::StackEnd::no_rule ? "(no rule)" : "(copy ended)");
  return fmt::format("{}", fmt::join(words, " "));
}

}  // namespace sonde::testing
