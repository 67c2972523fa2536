#include "runtimes/v8/maglev_tables.h"

#include "base/byte_reader.h"
#include "image/unwind/leb128.h"

namespace sonde::runtimes::v8 {
namespace {

// Each field of an entry is as wide as its largest value needs.
struct SafepointsHeader {
  explicit SafepointsHeader(ByteSpan bytes) {
    ByteReader reader(bytes);
    reader.read<uint32_t>();
    count = reader.read<uint32_t>();
    const auto widths = reader.read<uint32_t>();
    has_exits = (widths & 1) != 0;
    rest_size = 1 + (widths >> 1 & 7);
    offset_size = widths >> 4 & 7;
    number_size = widths >> 7 & 7;
  }
  uint64_t entry_size() const { return offset_size + (has_exits ? number_size + offset_size : 0) + rest_size; }

  uint64_t count, rest_size, offset_size, number_size;
  bool has_exits;
};

uint32_t little_endian(ByteSpan bytes) {
  uint32_t number = 0;
  for (size_t at = bytes.size(); at-- > 0;) number = number << 8 | static_cast<uint8_t>(bytes[at]);
  return number;
}

struct Step {
  static constexpr size_t malformed = SIZE_MAX;

  size_t opcode = malformed;
  std::array<uint64_t, 3> operands{};  // The first few.
};

Step read_step(ByteReader& reader, ByteSpan operand_counts) {
  constexpr uint32_t max_operands = 8;
  Step step{reader.read<uint8_t>()};
  // The last opcode repeats steps, and the numbers above it do so without an operand.
  const size_t opcode_count = operand_counts.size() / sizeof(uint32_t);
  const uint32_t count = step.opcode < opcode_count ? load<uint32_t>(&operand_counts[step.opcode * sizeof count]) : 0;
  if (count > max_operands) return {};
  if (step.opcode >= opcode_count) step = {opcode_count - 1, {step.opcode - opcode_count}};
  for (uint32_t index = 0; index < count; ++index) {
    const uint64_t operand = image::read_uleb128(reader);
    if (index < step.operands.size()) step.operands.at(index) = operand;
  }
  return reader.ok() ? step : Step();
}

// The lowest bit is the sign.
int32_t signed_operand(uint64_t bits) {
  const auto size = static_cast<int32_t>(bits >> 1 & INT32_MAX);
  return (bits & 1) != 0 ? -size : size;
}

}  // namespace

uint64_t safepoints_size(ByteSpan header) {
  const SafepointsHeader sizes(header);
  return safepoints_header_size + sizes.count * sizes.entry_size();
}

// An entry's number and exit are stored plus one, and are zero for a call during which the code stays valid.
std::vector<MaglevCall> calls_in_safepoints(ByteSpan table) {
  const SafepointsHeader sizes(table);
  if (!sizes.has_exits || table.size() < safepoints_size(table)) return {};
  std::vector<MaglevCall> calls;
  ByteReader reader(table.subspan(safepoints_header_size));
  for (uint64_t index = 0; index < sizes.count; ++index) {
    const uint32_t offset = little_endian(reader.take(sizes.offset_size));
    const uint32_t number = little_endian(reader.take(sizes.number_size));
    const uint32_t exit = little_endian(reader.take(sizes.offset_size));
    reader.take(sizes.rest_size);
    if (number != 0) calls.push_back({offset, exit - 1, number - 1});
  }
  return calls;
}

// The first step says how far back an earlier description starts, and how many frames of JavaScript follow. Later ones
// may stand for a run of the steps that the earlier description has at the same places.
std::vector<DescribedFrame> FrameDescriptions::frames_at(uint64_t start) {
  constexpr size_t last_interpreted_frame = 1, last_script_frame = 3, first_begin = 14, last_begin = 15;
  constexpr int32_t max_frames = 256;
  const size_t repeats = operand_counts_.size() / sizeof(uint32_t) - 1;
  if (start >= bytes_.size() || operand_counts_.size() < sizeof(uint32_t)) return {};
  ByteReader own(bytes_.subspan(start));
  const Step begin = read_step(own, operand_counts_);
  if (begin.opcode < first_begin || begin.opcode > last_begin || begin.operands[0] > start) return {};
  const bool has_earlier = begin.operands[0] != 0;
  ByteReader earlier(has_earlier ? bytes_.subspan(start - begin.operands[0]) : ByteSpan());
  read_step(earlier, operand_counts_);

  std::vector<DescribedFrame> frames;
  uint64_t to_repeat = 0;
  for (int32_t left = signed_operand(begin.operands[2]); left > 0;) {
    Step step = to_repeat == 0 ? read_step(own, operand_counts_) : Step();
    if (step.opcode == repeats) to_repeat = step.operands[0];
    const Step earlier_step = read_step(earlier, operand_counts_);
    if (to_repeat > 0) {
      step = earlier_step;
      --to_repeat;
    }
    if (step.opcode >= repeats || --steps_left_ < 0 || left > max_frames) return {};
    if (step.opcode <= last_interpreted_frame)
      frames.push_back({signed_operand(step.operands[1]), signed_operand(step.operands[0])});
    left -= int32_t{step.opcode <= last_script_frame};
  }
  return frames;
}

}  // namespace sonde::runtimes::v8
