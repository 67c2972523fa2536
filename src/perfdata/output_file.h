// Where a recording goes. It may hold stack contents and secrets, so a file is for its owner alone.
#pragma once
#include <functional>
#include <optional>
#include <string>

#include "base/file.h"
#include "base/result.h"

namespace sonde::perfdata {

// As in perf, a pipe on standard output gets the recording unless a file is named.
std::string output_path_or_default(const std::optional<std::string>& named);

class OutputFile {
 public:
  // "-" is standard output. A file that is already there stays untouched until commit().
  static Result<OutputFile> create(const std::string& path);
  OutputFile(OutputFile&& other) noexcept;
  ~OutputFile();  // Without commit(), removes what it made.

  // Gives the file its name, and the previous one of that name the ending ".old".
  Result<> commit();

  Result<> rename(const std::string& path);  // After commit().

  // For a pipe: a write fails with ETIMEDOUT if the reader takes nothing for two seconds while this is true.
  void give_up_on_stall_if(std::function<bool()> is_wanted);
  // Returns the errno on failure.
  tl::expected<void, int> write(ByteSpan bytes) const;

  const std::string& path() const { return path_; }
  int fd() const { return fd_.get(); }
  bool is_pipe() const { return is_pipe_; }
  std::string name() const;  // For messages.

 private:
  explicit OutputFile(std::string path) : path_(std::move(path)) {}

  std::string path_;
  std::string uncommitted_path_;
  UniqueFd fd_;
  bool is_pipe_ = false;
  std::function<bool()> may_give_up_;
  int inherited_flags_ = -1;  // To put back, as other processes may share the pipe's end.
};

}  // namespace sonde::perfdata
