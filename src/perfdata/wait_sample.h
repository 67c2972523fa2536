// The samples of `record --off-cpu`. Each is one wait of a thread: its period is the length in nanoseconds, its time is
// the end, and its stack is where the thread stood. What ended the wait is in its AUX field, which perf steps over.
#pragma once
#include "perfdata/event.h"
#include "perfdata/sample.h"

namespace sonde::perfdata {

constexpr std::string_view wait_event_name = "offcpu-time";

inline bool is_wait_event(const Event& event) {
  return event.attr.type == event_type::software && event.attr.config == software_event::bpf_output &&
         event.name.starts_with(wait_event_name);
}

struct Waker {
  enum class Kind : uint32_t {
    unknown,
    thread,
    interrupt,   // A timer, a disk or the network. The thread that it interrupted has no part in it.
    preempted,   // Nothing had to wake it: it could run, and waited for a CPU.
    unfinished,  // The recording or the file ended first.
  };
  Kind kind = Kind::unknown;
  int32_t pid = no_task;
  int32_t tid = no_task;
  uint64_t time = 0;
  std::array<char, 16> name{};  // Only of a thread that the recording does not describe.
  Packed<uint64_t> callchain;
};

// Of an unknown kind if the sample has none, as in perf's files.
Waker decode_waker(const Sample& sample);
Bytes encode_waker(const Waker& waker);

}  // namespace sonde::perfdata
