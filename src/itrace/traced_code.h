// The instructions that a thread had at an address. A trace tells only which way they went.
#pragma once
#include "itrace/stored_trace.h"

namespace sonde::itrace {

class TracedCode {
 public:
  explicit TracedCode(resolve::Recording& recording) : resolver_(recording.machine(), recording.frames()) {}

  // A whole instruction and more, unless the code ends. If it is empty, problem() says why.
  ByteSpan at(uint64_t address, TracedThread thread, uint64_t time) {
    const uint64_t within = address - last_.start;
    const bool is_at_hand =
        within < std::min(last_.code.size(), page_bytes) && thread.tid == last_.tid && time == last_.time;
    return is_at_hand ? last_.code.subspan(within) : look_up(address, thread, time);
  }
  const std::string& problem() const { return problem_; }

 private:
  static constexpr size_t page_bytes = 4096;
  struct Window {
    uint64_t start = 0;
    ByteSpan code;
    int32_t tid = 0;
    uint64_t time = 0;
  };

  ByteSpan look_up(uint64_t address, TracedThread thread, uint64_t time);
  ByteSpan read(const resolve::Dso& dso, FileOffset offset);

  resolve::Resolver resolver_;
  absl::flat_hash_map<std::pair<const resolve::Dso*, FileOffset>, Bytes> pages_;
  Window last_;
  std::string problem_;
};

}  // namespace sonde::itrace
