// Where a command's one result goes. It is opened early, so that a bad name costs no work, but a file that is already
// there keeps its content until there is something to put in its place.
#pragma once
#include <functional>

#include "base/file.h"
#include "commands/command.h"

namespace sonde::commands {

class ResultFile {
 public:
  // "-" is standard output. It refuses to be one of `inputs`.
  static Result<ResultFile> open(const std::string& path, std::span<const std::string> inputs);
  ResultFile(ResultFile&& other) noexcept;
  ~ResultFile();  // Removes a file that it made, unless that was written whole.

  Result<> write(Context& context, const std::function<Result<>(Output&)>& produce);
  bool is_standard_output() const { return !fd_; }

 private:
  explicit ResultFile(std::string path) : path_(std::move(path)) {}

  std::string path_;
  UniqueFd fd_;
  bool is_unfinished_ = false;
};

}  // namespace sonde::commands
