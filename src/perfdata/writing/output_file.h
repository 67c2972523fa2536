// Where a recording goes. It may hold stack contents and secrets, so a file is for its owner alone. It is locked while
// it is being written, which keeps a second recorder from taking its name.
#pragma once
#include <functional>
#include <optional>
#include <string>

#include "base/draft_file.h"
#include "base/notes.h"

namespace sonde::perfdata {

// As in perf, a pipe on standard output gets the recording unless a file is named.
std::string output_path_or_default(const std::optional<std::string>& named);

// Whether this is a regular file that begins as a recording does.
bool is_recording(const std::string& path);

class OutputFile {
 public:
  // "-" is standard output. A file that is already there stays untouched until commit(), and without that nothing new
  // is left. Fails if another recorder is writing the file.
  static Result<OutputFile> create(const std::string& path);
  OutputFile(OutputFile&& other) noexcept;
  ~OutputFile();

  // Gives the file its name, and the previous one of that name the ending ".old". If another recorder has taken the
  // name meanwhile, this file gets a number after it, and a warning says so.
  Result<> commit(Notes& notes);

  Result<> rename(const std::string& path);  // After commit().

  // For a pipe: a write fails with ETIMEDOUT if the reader takes nothing for two seconds while this is true.
  void give_up_on_stall_if(std::function<bool()> is_wanted);
  // Returns the errno on failure.
  tl::expected<void, int> write(ByteSpan bytes) const;

  const std::string& path() const { return path_; }
  int fd() const { return draft_ ? draft_->fd() : fd_.get(); }
  bool is_pipe() const { return is_pipe_; }
  std::string name() const;  // For messages.

 private:
  explicit OutputFile(std::string path) : path_(std::move(path)) {}
  Result<> move_previous_aside() const;

  std::string path_;
  std::optional<DraftFile> draft_;
  UniqueFd fd_;        // Instead of a draft.
  UniqueFd previous_;  // Locked until commit(), so that only one recorder sets out to replace it.
  std::optional<ino_t> previous_inode_;
  bool is_committed_ = false;
  bool is_pipe_ = false;
  std::function<bool()> may_give_up_;
  int inherited_flags_ = -1;  // To put back, as other processes may share the pipe's end.
};

}  // namespace sonde::perfdata
