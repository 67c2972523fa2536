// A few functions in assembly, linked for either CPU and loaded where they were linked, to walk made-up stacks through.
#pragma once
#include <map>

#include "image/elf/elf_file.h"
#include "image/unwind/stack_walker.h"
#include "support/sandbox.h"

namespace sonde::testing {

class AssembledCode : private image::CodeMap {
 public:
  static constexpr uint64_t stack_start = 0x7000'0000;
  static constexpr uint64_t generated = 0x5000'0000;  // A megabyte of JIT code, named "generated".

  struct Thread {
    std::string_view at;
    std::map<unsigned, uint64_t> registers;  // Other than the stack pointer and the program counter.
    std::vector<uint64_t> stack;
    std::vector<uint64_t> kernel_walk;
    uint64_t sp = stack_start;
  };

  AssembledCode(image::UnwindCpu cpu, std::string_view assembly);

  uint64_t operator[](std::string_view label) const { return addresses_.at(std::string(label)); }
  const image::ElfFile& file() const { return *file_; }
  const image::UnwindTable& table() const { return *table_; }
  void replace_table(std::unique_ptr<image::UnwindTable> table);

  // The label at each frame, then how the walk ended: "leaf in_main (copy ended)". A whole stack has no remark.
  std::string walk(const Thread& thread);

 private:
  image::MappedCode find(RuntimeAddress address) override;

  Sandbox sandbox_;
  image::UnwindCpu cpu_;
  std::shared_ptr<const image::ElfFile> file_;
  std::unique_ptr<image::UnwindTable> table_;
  std::map<std::string, uint64_t> addresses_ = {{"generated", generated}};
  image::StackWalker walker_;
};

}  // namespace sonde::testing
