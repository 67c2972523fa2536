#include "perfdata/wait_sample.h"

#include "base/byte_reader.h"
#include "base/byte_writer.h"

namespace sonde::perfdata {
namespace {

constexpr uint32_t waker_magic = 0x454b4157;  // "WAKE".

}  // namespace

Waker decode_waker(const Sample& sample) {
  ByteReader reader(sample.aux);
  if (reader.read<uint32_t>() != waker_magic) return {};
  Waker waker{static_cast<Waker::Kind>(reader.read<uint32_t>()), reader.read<int32_t>(), reader.read<int32_t>(),
              reader.read<uint64_t>()};
  text_until_nul(reader.take(waker.name.size())).copy(waker.name.data(), waker.name.size() - 1);
  waker.callchain = Packed<uint64_t>(reader.rest());
  return reader.ok() && waker.kind <= Waker::Kind::unfinished ? waker : Waker();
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
