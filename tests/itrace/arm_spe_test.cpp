#include <fmt/format.h>
#include <gmock/gmock.h>

#include "itrace/spe_record.h"
#include "support/sandbox.h"
#include "support/trace_builder.h"

namespace sonde::testing {
namespace {

using ::testing::HasSubstr;

struct SpePackets {
  SpePackets& put(uint8_t header, uint64_t payload) {
    ByteWriter(bytes).write<uint8_t>(header);
    ByteWriter(bytes).append(std::as_bytes(std::span(&payload, 1)).first(1 << (header >> 4 & 3)));
    return *this;
  }
  SpePackets& access(uint64_t time, uint64_t ip, bool is_store, uint64_t address, uint64_t events, uint64_t latency) {
    constexpr uint64_t non_secure = 1ULL << 63, tag = 0x0bULL << 56;
    return put(0xb0, ip | non_secure)
        .put(0x49, is_store)
        .put(0x52, events)
        .put(0x98, latency)
        .put(0xb2, address | tag)
        .put(0x71, time);
  }
  Bytes bytes;
};

TEST(ArmSpe, GivesTheSamplesThatPerfGives) {
  using namespace itrace::spe_event;
  const Sandbox box;
  TraceBuilder built = TraceBuilder::arm_spe();
  built.piece(0, SpePackets()
                     .access(2000, 0x1010, false, 0x7000, l1_access | tlb_access, 4)
                     .access(6000, 0x1020, true, 0x7008, l1_access | l1_refill | llc_access | llc_miss, 250)
                     .bytes);
  built.piece(
      1, SpePackets().access(4000, 0x1030, false, 0x9000, l1_access | l1_refill | tlb_access | tlb_walk, 30).bytes);
  built.exec(1, 7, "baker").exec(2, 8, "clerk");
  built.runs(1000, 7, 0).runs(1000, 8, 1).runs(5000, 8, 0).write(box.path("perf.data"));

  const auto words = [&](const char* reader, const char* options) {
    return box.must(fmt::format("{} script -i perf.data {} | xargs", reader, options));
  };
  EXPECT_EQ(
      words("sonde", "--itrace=M -F comm,cpu,time,addr,weight,ip"),
      "baker [000] 0.000002: 7000 4 1010 clerk [001] 0.000004: 9000 30 1030 clerk [000] 0.000006: 7008 250 1020\n");
  EXPECT_EQ(words("sonde", "--itrace=fmtM -F event,cpu,time,ip"), words("perf", "--itrace=fmtM -F event,cpu,time,ip"));
  EXPECT_THAT(words("sonde", "--itrace=M -F data_src"), HasSubstr("|OP STORE|LVL L3 miss"));
  EXPECT_THAT(box.must("sonde mem report -i perf.data --stdio"), HasSubstr("L3 miss"));
}

TEST(ArmSpe, TellsVectorOperationsApartByTheirPredicates) {
  using namespace itrace::spe_event;
  constexpr uint64_t vector_load = 0x08;
  const Sandbox box;
  SpePackets packets;
  uint64_t time = 2000;
  for (const uint64_t events :
       std::initializer_list<uint64_t>{0, 0, 0, partial_predicate, partial_predicate, empty_predicate})
    packets.put(0xb0, 0x1010).put(0x49, vector_load).put(0x62, events).put(0x71, ++time);
  TraceBuilder::arm_spe().piece(0, packets.bytes).runs(1000, 7, 0).write(box.path("perf.data"));
  EXPECT_EQ(box.must("sonde report -i perf.data --itrace=i -q -F sample,simd -s simd | xargs"),
            "3 [.] SVE 1 [e] SVE 2 [p] SVE\n");
}

TEST(ArmSpe, DropsOnlyTheRecordThatIsDamaged) {
  const Sandbox box;
  SpePackets packets;
  packets.access(2000, 0x1010, false, 0, 0, 1)
      .put(0xb0, 0x1020)
      .put(0xcf, 0xcf)
      .put(0x71, 3000)
      .access(4000, 0x1030, false, 0, 0, 1);
  TraceBuilder::arm_spe().piece(0, packets.bytes).runs(1000, 7, 0).write(box.path("perf.data"));
  const Outcome outcome = box.run("sonde script -i perf.data --itrace=i -F ip | xargs");
  EXPECT_EQ(outcome.out, "1010 1030\n");
  EXPECT_THAT(outcome.err, HasSubstr("in 1 place: a packet is damaged"));
}

}  // namespace
}  // namespace sonde::testing
