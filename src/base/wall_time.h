// Times of day, as files have them: in nanoseconds since 1970.
#pragma once
#include <cstdint>
#include <ctime>

namespace sonde {

constexpr uint64_t nanoseconds_of(const timespec& time) {
  return time.tv_sec < 0 ? 0 : static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

inline uint64_t clock_nanoseconds(clockid_t clock = CLOCK_REALTIME) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return nanoseconds_of(time);
}

}  // namespace sonde
