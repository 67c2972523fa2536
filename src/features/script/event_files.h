// --per-event-dump: a text file for each event, named after the recording and the event.
#pragma once
#include <deque>

#include "command/result_file.h"
#include "perfdata/metadata.h"

namespace sonde::features {

class EventFiles {
 public:
  Result<> open(const perfdata::Metadata& metadata, std::span<const std::string> inputs);
  Output& for_sample_of(uint32_t event);
  Result<> close(Notes& notes);  // Says what was written.

 private:
  struct File {
    File(std::string name, command::ResultFile opened) : path(std::move(name)), file(std::move(opened)) {}

    std::string path;
    command::ResultFile file;
    Output out{file.fd()};
    uint64_t samples = 0;
  };

  std::deque<File> files_;
  std::vector<File*> by_event_;  // Events of one name share a file.
};

}  // namespace sonde::features
