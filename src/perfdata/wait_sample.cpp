#include "perfdata/wait_sample.h"

#include "base/byte_reader.h"
#include "base/byte_writer.h"
#include "perfdata/extension_record.h"

namespace sonde::perfdata {
namespace {

Waker read_waker(ByteReader& reader) {
  Waker waker{static_cast<Waker::Kind>(reader.read<uint32_t>()), reader.read<int32_t>(), reader.read<int32_t>(),
              reader.read<uint64_t>()};
  text_until_nul(reader.take(waker.name.size())).copy(waker.name.data(), waker.name.size() - 1);
  waker.callchain = Packed<uint64_t>(reader.rest());
  return reader.ok() && waker.kind <= Waker::Kind::outside ? waker : Waker();
}

}  // namespace

WaitPart decode_wait_part(const Sample& sample, uint64_t time) {
  ByteSpan rest = sample.aux;
  while (const std::optional<Extension> extension = take_extension(rest)) {
    ByteReader reader(extension->payload);
    if (extension->kind == ExtensionKind::waker) return {.waker = read_waker(reader)};
    if (extension->kind != ExtensionKind::wait_part) continue;
    const auto until = reader.read<uint64_t>();
    const WaitPart::Thread held_up_by{reader.read<int32_t>(), reader.read<int32_t>()};
    if (time < until) return {until, read_waker(reader), held_up_by};
  }
  return {};
}

void encode_earlier_part(uint64_t until, WaitPart::Thread held_up_by, ByteSpan encoded_waker, Bytes& out) {
  Bytes payload;
  ByteWriter writer(payload);
  writer.write<uint64_t>(until);
  writer.write<WaitPart::Thread>(held_up_by);
  writer.append(encoded_waker);
  append_extension({ExtensionKind::wait_part, payload}, out);
}

void encode_last_part(ByteSpan encoded_waker, Bytes& out) {
  append_extension({ExtensionKind::waker, encoded_waker}, out);
}

Bytes encode_waker(const Waker& waker) {
  Bytes bytes;
  ByteWriter writer(bytes);
  writer.write<Waker::Kind>(waker.kind);
  writer.write<int32_t>(waker.pid);
  writer.write<int32_t>(waker.tid);
  writer.write<uint64_t>(waker.time);
  writer.write<decltype(waker.name)>(waker.name);
  writer.append(waker.callchain.bytes());
  return bytes;
}

}  // namespace sonde::perfdata
