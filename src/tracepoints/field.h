// One field of a tracepoint's samples. Every read is checked against the sample's size.
#pragma once
#include <optional>
#include <string>

#include "base/bytes.h"

namespace sonde::tracepoints {

struct Field {
  // A variable field holds the 16-bit offset and length of its bytes. A relative offset counts from the field's end.
  enum class Storage { fixed, variable, relative };

  std::string name;
  uint32_t offset = 0;
  uint32_t size = 0;
  uint32_t element_size = 0;  // Of an array.
  Storage place = Storage::fixed;
  bool is_array = false;
  bool is_text = false;
  bool is_signed = false;
  bool is_hex = false;
  ByteOrder order = ByteOrder::native;

  // `raw` is a sample's raw data. Each gives nothing if that is too short.
  std::optional<ByteSpan> bytes(ByteSpan raw) const;
  std::optional<uint64_t> number(ByteSpan raw) const;  // Without sign extension.
  int64_t with_sign(uint64_t number) const;            // For what that has given.

  // The value by the field's type alone, and "?" if the sample lacks it.
  std::string plain_text(ByteSpan raw) const;
};

}  // namespace sonde::tracepoints
