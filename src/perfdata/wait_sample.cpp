#include "perfdata/wait_sample.h"

#include "base/byte_reader.h"
#include "base/byte_writer.h"

namespace sonde::perfdata {
namespace {

constexpr uint32_t waker_magic = 0x454b4157;  // "WAKE".
constexpr uint32_t part_magic = 0x54524150;   // "PART".

Waker decode_one_waker(ByteSpan bytes) {
  ByteReader reader(bytes);
  if (reader.read<uint32_t>() != waker_magic) return {};
  Waker waker{static_cast<Waker::Kind>(reader.read<uint32_t>()), reader.read<int32_t>(), reader.read<int32_t>(),
              reader.read<uint64_t>()};
  text_until_nul(reader.take(waker.name.size())).copy(waker.name.data(), waker.name.size() - 1);
  waker.callchain = Packed<uint64_t>(reader.rest());
  return reader.ok() && waker.kind <= Waker::Kind::outside ? waker : Waker();
}

}  // namespace

WaitPart decode_wait_part(const Sample& sample, uint64_t time) {
  for (ByteSpan rest = sample.aux;;) {
    ByteReader reader(rest);
    if (reader.read<uint32_t>() != part_magic) return {.waker = decode_one_waker(rest)};
    const auto size = reader.read<uint32_t>();
    const auto until = reader.read<uint64_t>();
    const WaitPart::Thread held_up_by{reader.read<int32_t>(), reader.read<int32_t>()};
    const ByteSpan waker = reader.take(size);
    if (!reader.ok()) return {};
    if (time < until) return {until, decode_one_waker(waker), held_up_by};
    rest = reader.rest();
  }
}

void encode_earlier_part(uint64_t until, WaitPart::Thread held_up_by, ByteSpan encoded_waker, Bytes& out) {
  ByteWriter writer(out);
  writer.write<uint32_t>(part_magic);
  writer.write<uint32_t>(encoded_waker.size());
  writer.write<uint64_t>(until);
  writer.write<WaitPart::Thread>(held_up_by);
  writer.append(encoded_waker);
}

Bytes encode_waker(const Waker& waker) {
  Bytes bytes;
  ByteWriter writer(bytes);
  writer.write<uint32_t>(waker_magic);
  writer.write<Waker::Kind>(waker.kind);
  writer.write<int32_t>(waker.pid);
  writer.write<int32_t>(waker.tid);
  writer.write<uint64_t>(waker.time);
  writer.write<decltype(waker.name)>(waker.name);
  writer.append(waker.callchain.bytes());
  return bytes;
}

}  // namespace sonde::perfdata
