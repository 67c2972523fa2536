// Where a command's text goes. It is opened early, so that a bad name costs no work, but a file that is already there
// keeps its content until there is something to put in its place, and a command that fails leaves no new one.
#pragma once
#include <functional>

#include "base/draft_file.h"
#include "command/command.h"

namespace sonde::command {

// Fails if writing `path` would change one of `inputs`, where "-" is standard input.
Result<> check_is_no_input(const std::string& path, std::span<const std::string> inputs);

class ResultFile {
 public:
  enum class Previous { replace, append, keep_as_old };

  // "-" is standard output. It refuses to be one of `inputs`, and to spoil any recording.
  static Result<ResultFile> open(const std::string& path, std::span<const std::string> inputs,
                                 Previous previous = Previous::replace);

  // For a result that is of use only whole.
  Result<> write(Context& context, const std::function<Result<>(Output&)>& produce);

  // For one that people follow as it grows: call start() before the first write to fd(). Further calls do nothing.
  Result<> start();
  int fd() const { return draft_ ? draft_->fd() : fd_.get(); }

  bool is_standard_output() const { return path_ == "-"; }

 private:
  ResultFile(std::string path, Previous previous) : path_(std::move(path)), previous_(previous) {}
  void draft_replacement();
  Failure cannot_write(int error_number) const;

  std::string path_;
  Previous previous_;
  std::optional<DraftFile> draft_;
  std::string target_;  // The draft's name to be, after any links.
  UniqueFd fd_;         // What is there, and is written itself unless there is a draft.
  bool is_started_ = false;
};

}  // namespace sonde::command
