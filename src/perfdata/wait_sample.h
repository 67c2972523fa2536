// The samples of `record --off-cpu`. Each is one wait of a thread: its period is the length in nanoseconds, its time is
// the end, and its stack is where the thread stood. Extensions in its AUX field say what ended the wait.
#pragma once
#include "perfdata/event.h"
#include "perfdata/sample.h"

namespace sonde::perfdata {

constexpr std::string_view wait_event_name = "offcpu-time";
// perf adds up short waits, and gives the sums times from here on.
constexpr uint64_t first_made_up_time = 0xffffffff00000000;

inline bool is_wait_event(const Event& event) {
  return event.attr.type == event_type::software && event.attr.config == software_event::bpf_output &&
         event.name.starts_with(wait_event_name);
}

// The sample's own time, if the wait has no place in time.
inline uint64_t wait_start(const Sample& wait) {
  return wait.period < wait.time && wait.time < first_made_up_time ? wait.time - wait.period : wait.time;
}

struct Waker {
  enum class Kind : uint32_t {
    unknown,
    thread,
    interrupt,   // A timer, a disk or the network. The thread that it interrupted has no part in it.
    preempted,   // Nothing had to wake it: it could run, and waited for a CPU.
    unfinished,  // The recording or the file ended first.
    timer,       // No wake-up was reported, and a timer that the thread or its process had set was due.
    // No wake-up was reported and no timer was due, so it came from outside the target or from a thread's last moments.
    // The ids, if any, are of a relative that had just exited.
    outside,
  };
  Kind kind = Kind::unknown;
  int32_t pid = no_task;
  int32_t tid = no_task;
  uint64_t time = 0;
  std::array<char, 16> name{};  // Only of a thread that the recording does not describe.
  Packed<uint64_t> callchain;
};

// A stretch of a wait, and who it is charged to. The last belongs to whatever ended the wait.
struct WaitPart {
  struct Thread {
    int32_t pid = no_task;
    int32_t tid = no_task;

    bool operator==(const Thread&) const = default;
  };
  uint64_t until = UINT64_MAX;
  Waker waker;
  Thread held_up_by;  // If the waker was itself waiting, at another place, for this thread.
};

// The part that holds this time. Its waker is of an unknown kind if the sample has none, as in perf's files.
WaitPart decode_wait_part(const Sample& sample, uint64_t time);
inline Waker decode_waker(const Sample& sample) { return decode_wait_part(sample, UINT64_MAX).waker; }

Bytes encode_waker(const Waker& waker);
// An AUX field is any number of earlier parts, in the order of time, and then the last.
void encode_earlier_part(uint64_t until, WaitPart::Thread held_up_by, ByteSpan encoded_waker, Bytes& out);
void encode_last_part(ByteSpan encoded_waker, Bytes& out);

}  // namespace sonde::perfdata
