// A real program under ptrace, whose stack both our unwinder and libdw can be asked for at any instruction.
#pragma once
#include <sys/types.h>

#include <map>
#include <string>

#include "image/elf/elf_file.h"
#include "image/unwind/stack_walker.h"

struct Dwfl;

namespace sonde::testing {

class TracedProcess : private image::CodeMap {
 public:
  // Stands at the program's first instruction. Its output is dropped.
  explicit TracedProcess(std::vector<std::string> words);
  ~TracedProcess() override;

  // Each is false once the program has ended.
  bool run_to_signal();
  bool run_to_system_call();
  bool step();
  bool has_entered_handler() const { return entered_handler_; }  // With the last step.

  uint64_t pc() const;
  uint64_t sp() const;
  uint64_t return_address_on_entry() const;  // At a function's first instruction.

  void read_maps();
  // Both give the innermost frame first.
  std::vector<uint64_t> our_frames(image::StackEnd& end, size_t copy_size = 64 << 10);
  std::vector<uint64_t> libdw_frames();

 private:
  struct Mapped {
    uint64_t end;
    uint64_t offset;
    std::string path;
  };
  struct Opened {
    std::shared_ptr<const image::ElfFile> file;
    std::unique_ptr<image::UnwindTable> table;
  };

  image::MappedCode find(RuntimeAddress address) override;
  bool wait_for_stop();
  Bytes read_memory(uint64_t address, size_t size) const;

  pid_t pid_ = 0;
  int pending_signal_ = 0;
  bool entered_handler_ = false;
  image::ThreadSnapshot thread_;
  std::map<uint64_t, Mapped> maps_;
  std::map<std::string, Opened> files_;
  image::StackWalker walker_;
  Dwfl* dwfl_ = nullptr;
};

}  // namespace sonde::testing
