// The tracing-data feature: the texts from tracefs that say how a recording's tracepoint samples are laid out.
#pragma once
#include <bit>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"

namespace sonde::perfdata {

struct FormatFile {
  std::string system;  // Such as "sched".
  std::string text;    // Of events/SYSTEM/NAME/format.
  bool operator==(const FormatFile&) const = default;
};

struct TracingData {
  std::endian endian = std::endian::native;
  uint8_t long_size = sizeof(long);
  uint32_t page_size = 4096;
  std::string header_page;
  std::string header_event;
  std::vector<FormatFile> formats;
  std::string printk_formats;  // The constant strings that samples refer to by address.
  bool operator==(const TracingData&) const = default;
};

// Gets a path below tracefs, such as "events/header_page".
using TracefsReader = std::function<Result<std::string>(const std::string& path)>;

// For tracepoints of this machine, named as "sched:sched_switch". Repeats are dropped.
Result<TracingData> collect_tracing_data(std::span<const std::string> names, const TracefsReader& read);

// The bytes of the feature section. In a pipe they follow a TRACING_DATA record, padded to a multiple of eight.
Bytes encode_tracing_data(const TracingData& data);
Result<TracingData> decode_tracing_data(ByteSpan bytes);

}  // namespace sonde::perfdata
