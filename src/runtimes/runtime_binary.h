// The file that a runtime's own code is in, such as libpython or libjvm.so. Processes share it. Safe across threads.
#pragma once
#include <map>

#include <absl/container/flat_hash_map.h>

#include "image/elf/elf_tables.h"
#include "image/image.h"

namespace sonde::runtimes {

class RuntimeBinary {
 public:
  using Symbols = absl::flat_hash_map<std::string_view, image::CodeRange>;

  explicit RuntimeBinary(std::shared_ptr<const image::ElfFile> file) : file_(std::move(file)) {}

  const image::ElfFile& file() const { return *file_; }

  // The functions and data that it exports. A thread-local variable's "address" is its offset in the file's block.
  const Symbols& exported() const;
  // Also looks among the other symbols, if the file is not stripped, which takes longer.
  std::optional<image::CodeRange> find(std::string_view name) const;

  // A function, and after it the part that the compiler has moved away as cold, which in a stripped file has no name.
  std::vector<image::CodeRange> parts_of_function(image::CodeRange hot) const;

 private:
  std::shared_ptr<const image::ElfFile> file_;
  Lazy<Symbols> exported_;
  mutable std::mutex hidden_mutex_, parts_mutex_;
  mutable std::map<std::string, std::optional<image::CodeRange>> hidden_;
  mutable std::map<LinkAddress, std::vector<image::CodeRange>> parts_;
};

}  // namespace sonde::runtimes
