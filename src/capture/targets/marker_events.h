// Events such as sdt_python:gc__start that nobody has added with `probe`. They are defined for the length of a run.
#pragma once
#include "capture/targets/target.h"
#include "probe/private_probes.h"

namespace sonde::capture {

// Declare it before the events that use it, so that they are closed first.
class MarkerEvents {
 public:
  // Markers are looked for in the command's program and libraries and in the target's processes, and failing that in
  // the build-id cache.
  struct Homes {
    const Target& target;
    std::span<const std::string> command;
    const std::string& buildid_dir;
  };

  // Changes the requests to name the probes. Their events still go by the names that were written.
  Result<> define(std::vector<events::EventRequest>& requests, const Homes& homes, kernel::Kernel& kernel,
                  Notes& notes);

 private:
  std::vector<std::unique_ptr<probe::PrivateProbes>> probes_;
};

}  // namespace sonde::capture
