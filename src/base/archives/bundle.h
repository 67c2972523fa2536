// The files of a tar archive, or the one file that a compressed stream holds.
// Each is unpacked into a temporary file without a name. So no name in an archive is ever used on the disk, and nothing
// is left behind, however the program ends.
#pragma once
#include <functional>
#include <map>
#include <optional>

#include "base/file.h"
#include "base/notes.h"

namespace sonde {

// Whether data has grown further in unpacking than any real recording or program does.
bool has_expanded_too_far(uint64_t packed_bytes, uint64_t unpacked_bytes);
constexpr std::string_view expanded_too_far = "it unpacks to over 2,000 times its size";

class Bundle {
 public:
  // Gives the next bytes, which last until the next call, and none at the end.
  using Source = std::function<Result<ByteSpan>()>;

  // Empty if the bytes are neither compressed nor a tar archive. What follows damage is lost, with a warning.
  static Result<std::optional<Bundle>> unpack(const Source& source, const std::string& name, Notes& notes);
  static Result<std::optional<Bundle>> unpack_file(const std::string& path, Notes& notes);

  // By relative paths without "." or "..". Links, folders and devices are left out.
  const std::map<std::string, UniqueFd, std::less<>>& files() const { return files_; }
  // A path that opens the file, while this object lasts. Empty if there is no such file.
  std::string path_of(std::string_view name) const;

  void add(std::string_view name, UniqueFd file);
  UniqueFd take(std::string_view name);

 private:
  std::map<std::string, UniqueFd, std::less<>> files_;
};

}  // namespace sonde
