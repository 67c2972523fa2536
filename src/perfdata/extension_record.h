// The one record in which sonde says what perf's format has no place for. It has the type EVENT_TYPE, which perf
// stopped writing in 2013 and still steps over in silence. Unlike the recorder's other records it ends in the kernel's
// trailer, so it has a time.
//
//   magic (8) | kind (2) | version (2) | size (4) | payload, padded | trailer
#pragma once
#include "perfdata/sample.h"

namespace sonde::perfdata {

enum class ExtensionKind : uint16_t { command_line = 1, unsampled = 2, mapped_file = 3, runtime = 4 };

// In format version 1, a command line has this in place of the magic, kind, version and size.
constexpr uint64_t first_command_line_magic = 0x444d4345444e4f53;  // "SONDECMD".

// Nothing for any other record, and for a later version, whose payload means something else.
std::optional<ByteSpan> extension_payload(Record record, ExtensionKind kind);
void encode_extension(ExtensionKind kind, ByteSpan payload, const Origin& origin, const SampleLayout& layout,
                      Bytes& out);

bool is_extension(Record record);
// Whether the record has a place in time.
inline bool is_timed(Record record) { return is_from_kernel(record.type()) || is_extension(record); }

// How much of what the sampled event counted, since the last such record, is in the period of no sample.
struct Unsampled {
  enum class Unit : uint64_t { nanoseconds, cycles };

  uint64_t counted = 0;
  int64_t missed = 0;  // Below 0 where it corrects an earlier record.
  Unit unit = Unit::nanoseconds;

  void add(const Unsampled& later);
  double share() const;
  // Each thread ends part of the way through a period, so some is always missed.
  bool matters() const;
};
std::optional<Unsampled> decode_unsampled(Record record);
void encode_unsampled(const Unsampled& unsampled, const Origin& origin, const SampleLayout& layout, Bytes& out);

}  // namespace sonde::perfdata
