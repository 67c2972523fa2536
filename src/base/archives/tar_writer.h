// Writes a tar archive.
#pragma once
#include <memory>
#include <string>

#include "base/bytes.h"
#include "base/result.h"

struct archive;

namespace sonde {

struct Libarchive;

class TarWriter {
 public:
  // The ending of `name` picks the compression: .tar, .gz, .tgz, .bz2 or .xz. Any other gets zstd.
  static Result<TarWriter> open(int fd, std::string name);

  Result<> add_file(const std::string& member, const std::string& path);
  Result<> add_bytes(const std::string& member, ByteSpan bytes);
  Result<> add_link(const std::string& member, const std::string& target);
  Result<> close();

 private:
  struct Header;

  TarWriter(const Libarchive& library, std::string name);
  Result<> begin(const Header& header);
  Result<> write(ByteSpan bytes);
  Result<> check(int64_t status) const;

  const Libarchive* library_;
  std::string name_;
  std::unique_ptr<archive, int (*)(archive*)> stream_;
};

}  // namespace sonde
