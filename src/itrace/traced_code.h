// The instructions that a thread had at an address. A trace tells only which way they went.
#pragma once
#include "itrace/stored_trace.h"

namespace sonde::itrace {

class TracedCode {
 public:
  explicit TracedCode(resolve::Recording& recording) : resolver_(recording.machine(), recording.frames()) {}

  // A whole instruction and more, unless the code ends. If it is empty, problem() says why.
  ByteSpan at(uint64_t address, TracedThread thread, uint64_t time);
  const std::string& problem() const { return problem_; }

 private:
  ByteSpan read(const resolve::Dso& dso, FileOffset offset);

  resolve::Resolver resolver_;
  absl::flat_hash_map<std::pair<const resolve::Dso*, FileOffset>, Bytes> pages_;
  std::string problem_;
};

}  // namespace sonde::itrace
