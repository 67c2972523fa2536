// What an image asks of the world around it, once it turns out to need more than its own file.
#pragma once
#include "base/tables/index.h"
#include "image/elf/elf_file.h"
#include "image/image.h"

namespace sonde::image {

// Names the file into which dwz moved what several debug files share.
struct SupplementLink {
  std::string path;
  BuildId id;
};

// Serves one image, from any thread. Each gives null if there is no such file, and never one of another build.
class DebugSource {
 public:
  using File = std::shared_ptr<const ElfFile>;

  virtual ~DebugSource() = default;

  virtual File installed_debug_file(const ElfFile& code) const = 0;
  virtual File downloaded_debug_file(const ElfFile& code) const = 0;
  virtual File supplement(const ElfFile& debug_file, const SupplementLink& link) const = 0;
  virtual File split_package(const ElfFile& debug_file) const = 0;  // Its units say which build it is of.
  virtual SourceRoot source_root(const ElfFile& code) const = 0;
  // For tables of one kind that are made from these two files alone.
  virtual std::unique_ptr<const Index> index(std::string_view kind, const ElfFile& one, const ElfFile& other) const = 0;
  virtual void warn(const Error& loss) const = 0;
};

}  // namespace sonde::image
