#include <gmock/gmock.h>

#include "base/byte_writer.h"
#include "perfdata/extension_record.h"
#include "perfdata/wait_sample.h"

namespace sonde::perfdata {
namespace {

constexpr std::array<uint64_t, 2> waker_chain = {chain_marker::user, 0x1234};

Bytes thread_waker(int32_t tid) {
  return encode_waker({Waker::Kind::thread, 7, tid, 90, {}, Packed<uint64_t>(std::as_bytes(std::span(waker_chain)))});
}

WaitPart part_at(ByteSpan aux, uint64_t time) {
  Sample sample;
  sample.aux = aux;
  return decode_wait_part(sample, time);
}

TEST(Extensions, EachPartOfAWaitHasItsOwnWaker) {
  Bytes aux;
  encode_earlier_part(50, {3, 4}, thread_waker(8), aux);
  encode_last_part(thread_waker(9), aux);

  EXPECT_EQ(aux.size() % 8, 0U);
  EXPECT_EQ(part_at(aux, 49).waker.tid, 8);
  EXPECT_EQ(part_at(aux, 49).held_up_by.tid, 4);
  const Waker last = part_at(aux, 50).waker;
  EXPECT_EQ(last.tid, 9);
  ASSERT_EQ(last.callchain.size(), 2U);
  EXPECT_EQ(last.callchain[1], 0x1234U);
}

TEST(Extensions, AnUnknownKindAndALaterVersionAreSteppedOver) {
  constexpr size_t version_offset = 10;
  Bytes aux;
  encode_last_part(thread_waker(8), aux);
  store_at<uint16_t>(&aux[version_offset], 2);
  append_extension({ExtensionKind{999}, as_bytes("odd")}, aux);
  encode_last_part(thread_waker(9), aux);

  EXPECT_EQ(part_at(aux, 0).waker.tid, 9);
}

TEST(Extensions, AWakerThatIsCutShortIsUnknown) {
  Bytes aux;
  encode_last_part(thread_waker(9), aux);

  constexpr size_t padding = 4;
  for (size_t size = 0; size < aux.size() - padding; ++size)
    EXPECT_EQ(part_at(ByteSpan(aux).first(size), 0).waker.kind, Waker::Kind::unknown) << size;
}

TEST(Extensions, AWakerOfTheFirstFormatReadsAlike) {
  Bytes aux;
  ByteWriter(aux).append(as_bytes("WAKE"));
  ByteWriter(aux).append(thread_waker(9));

  EXPECT_EQ(part_at(aux, 0).waker.tid, 9);
  EXPECT_EQ(part_at(aux, 0).waker.callchain.size(), 2U);
}

}  // namespace
}  // namespace sonde::perfdata
