// The Common Trace Format, version 1.8: a text that declares the events, and a stream of packets for each CPU.
#pragma once
#include <map>

#include "base/byte_writer.h"
#include "base/result.h"

namespace sonde::features {

struct CtfField {
  enum class Kind { number, text, sequence };  // A sequence is a count of four bytes, and then that many numbers.
  std::string name;
  Kind kind = Kind::number;
  uint32_t size = 8;
  bool is_signed = false;
  bool is_hex = false;
};

class CtfWriter {
 public:
  // The folder must be new or empty. With `replaces`, it may hold an earlier trace, which goes when this one is whole.
  static Result<CtfWriter> open(const std::string& folder, bool replaces);
  CtfWriter(CtfWriter&& other) noexcept = default;
  ~CtfWriter();

  uint32_t declare(std::string_view name, std::span<const CtfField> fields);  // Returns the event's id.
  // In the order of time. The fields are in this machine's byte order, without padding.
  Result<> add(uint32_t id, uint32_t cpu, uint64_t time, ByteSpan fields);
  // `clock_offset` leads from the events' times to the time of day.
  Result<> finish(const std::map<std::string, std::string>& environment, uint64_t clock_offset);

 private:
  struct Stream {
    Bytes events;
    uint64_t first = 0, last = 0;
  };

  CtfWriter() = default;
  Result<> write_packet(uint32_t cpu, Stream& stream) const;
  Result<> append(const std::string& name, ByteSpan bytes) const;

  std::string folder_;
  std::unique_ptr<std::string> draft_;  // A hidden folder inside it.
  std::string declarations_;
  uint32_t declared_ = 0;
  std::map<uint32_t, Stream> streams_;
};

}  // namespace sonde::features
