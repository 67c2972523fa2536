#include "perfdata/reading/resync.h"

#include "base/byte_reader.h"

namespace sonde::perfdata {
namespace {

// Stricter than could_be_header, since the stacks in samples are full of small numbers.
bool is_sound_header(const RecordHeader& header) {
  if (!could_be_header(header) || record_type_name(header.type).empty()) return false;
  if (!is_from_kernel(header.type)) return header.misc == 0 || header.type == RecordType::build_id;
  return header.size > sizeof header && header.size % 8 == 0;
}

// Fewer will do if they reach the end of the bytes: exactly, where that is the end of the input.
bool starts_sound_run(ByteSpan bytes, bool ends_input, ByteOrder order) {
  constexpr int convincing_count = 4;
  for (int count = 0; count < convincing_count; ++count) {
    if (bytes.size() < sizeof(RecordHeader)) return count > 0 && bytes.empty();
    const RecordHeader header = read_record_header(bytes, order);
    if (!is_sound_header(header)) return false;
    if (header.size > bytes.size()) return count > 0 && !ends_input;
    bytes = bytes.subspan(header.size);
  }
  return true;
}

}  // namespace

RecordHeader read_record_header(ByteSpan bytes, ByteOrder order) {
  ByteReader in(bytes, order);
  return {RecordType{in.read<uint32_t>()}, in.read<uint16_t>(), in.read<uint16_t>()};
}

bool could_be_header(const RecordHeader& header) {
  const auto type = static_cast<uint32_t>(header.type);
  return header.size >= sizeof header && type > 0 && type <= UINT16_MAX;  // simpleperf's own start at 32,768.
}

Result<bool> skip_damage(Input& input, ByteOrder order) {
  constexpr size_t window = Input::longest_peek;
  for (size_t first = 1;; first = 0) {
    ByteSpan bytes = SONDE_TRY(input.peek(window));
    const bool ends_input = bytes.size() < window;
    bytes = bytes.first(std::min(bytes.size(), window));
    // Each place that is tried has room after it for the longest record and the next header.
    const size_t places = ends_input ? bytes.size() : window - max_record_size - sizeof(RecordHeader);
    for (size_t place = first; place < places; ++place) {
      if (!starts_sound_run(bytes.subspan(place), ends_input, order)) continue;
      input.advance(place);
      return true;
    }
    input.advance(places);
    if (ends_input) return false;
  }
}

}  // namespace sonde::perfdata
