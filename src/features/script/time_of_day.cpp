#include "features/script/time_of_day.h"

#include <ctime>

namespace sonde::features {

Result<TimeOfDay> TimeOfDay::of(const perfdata::Features& features) {
  TimeOfDay made;
  made.offset_ = SONDE_TRY(features.time_of_day_offset());
  return made;
}

void TimeOfDay::add(TextBuffer& out, uint64_t time, bool nanoseconds) {
  constexpr uint64_t second = 1'000'000'000;
  const uint64_t wall = time + offset_;
  if (std::exchange(last_second_, wall / second) != wall / second) {
    const auto seconds = static_cast<std::time_t>(last_second_);
    std::tm local{};
    ::localtime_r(&seconds, &local);
    char text[32];
    last_text_.assign(text, std::strftime(text, sizeof text, "%F %T.", &local));
  }
  out.add(last_text_);
  out.add_decimal(wall % second / (nanoseconds ? 1 : 1000), nanoseconds ? 9 : 6, '0');
  out.add(' ');
}

}  // namespace sonde::features
