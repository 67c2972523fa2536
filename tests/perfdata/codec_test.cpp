// What is encoded reads back.
#include <random>

#include <gmock/gmock.h>

#include "perfdata/features.h"
#include "perfdata/side_band.h"

namespace sonde::perfdata {
namespace {

std::vector<uint64_t> random_words(std::mt19937_64& random, size_t count) {
  std::vector<uint64_t> words(count);
  std::ranges::generate(words, std::ref(random));
  return words;
}

// Any choice of sample fields, with a sample that has something in each.
struct RandomSample {
  explicit RandomSample(uint64_t seed) : random(seed) {
    attr.sample_type = random() & (sample_field::weight_struct * 2 - 1);
    if (attr.samples(sample_field::weight_struct)) attr.sample_type &= ~uint64_t{sample_field::weight};
    attr.read_format = random() % 32;
    attr.branch_sample_type = random() & (branch_kind::hw_index | branch_kind::counters);
    attr.sample_regs_user = attr.sample_regs_intr = 0b10110;

    words[0] = 3;  // The size of a group.
    const ByteSpan bytes = std::as_bytes(std::span(words));
    const size_t count = random() % 5;
    for (uint64_t* field : {&sample.time, &sample.id, &sample.stream_id, &sample.ip, &sample.addr, &sample.period,
                            &sample.data_src, &sample.transaction, &sample.phys_addr, &sample.cgroup,
                            &sample.data_page_size, &sample.code_page_size, &sample.branch_hw_index}) {
      *field = random();
    }
    sample.pid = 1, sample.tid = 2, sample.cpu = 3, sample.weight = 4, sample.weight2 = 5, sample.weight3 = 6;
    sample.counters = *Counters::decode(bytes, attr.read_format);
    sample.callchain = sample.branch_counters = Packed<uint64_t>(bytes.first(8 * count));
    sample.branches = Packed<Branch>(bytes.first(sizeof(Branch) * count));
    sample.raw = bytes.first(4 + 8 * count);
    sample.user_stack = sample.aux = bytes.first(8 * count);
    if (count > 1) sample.user_registers = {Registers::bits64, 0b10110, Packed<uint64_t>(bytes.first(24))};
    sample.interrupt_registers = sample.user_registers;
  }

  std::mt19937_64 random;
  std::vector<uint64_t> words = random_words(random, 32);
  Attr attr;
  Sample sample;
};

TEST(SampleCodec, AnyChoiceOfFieldsReadsBack) {
  for (uint64_t seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    const RandomSample made(seed);
    const SampleLayout layout(made.attr);
    Bytes first, second;
    ASSERT_TRUE(layout.encode(made.sample, first));
    Sample read;
    ASSERT_TRUE(layout.decode(Record(first.data()), read));
    ASSERT_TRUE(layout.encode(read, second));

    EXPECT_EQ(first, second);
    EXPECT_EQ(layout.time_of(Record(first.data())), made.attr.samples(sample_field::time) ? made.sample.time : 0);
    // It is nearly the last field, so it is right only if the size of every other is.
    EXPECT_EQ(read.code_page_size, made.attr.samples(sample_field::code_page_size) ? made.sample.code_page_size : 0);
  }
}

TEST(SampleCodec, ASampleThatIsCutShortIsRefused) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const RandomSample made(seed);
    const SampleLayout layout(made.attr);
    Bytes bytes;
    ASSERT_TRUE(layout.encode(made.sample, bytes));
    for (size_t size = sizeof(RecordHeader); size < bytes.size(); size += 4) {
      Bytes cut(bytes.begin(), bytes.begin() + size);
      store_at(cut.data() + offsetof(RecordHeader, size), static_cast<uint16_t>(size));
      Sample read;
      EXPECT_FALSE(layout.decode(Record(cut.data()), read)) << "seed " << seed << ", size " << size;
    }
  }
}

TEST(SampleCodec, FindsARegisterByItsNumber) {
  const std::vector<uint64_t> values = {10, 20, 40};
  const Registers registers{Registers::bits64, 0b10110, Packed(values)};
  EXPECT_EQ(registers.get(4), 40);
  EXPECT_EQ(registers.get(3), std::nullopt);
}

TEST(SideBandCodec, AMappingReadsBackWithItsBuildIdAndOrigin) {
  const SampleLayout layout(
      Attr{.sample_type = sample_field::tid | sample_field::time | sample_field::cpu, .sample_id_all = 1});
  const BuildId id = *BuildId::from_hex("0123456789abcdef");
  Bytes bytes;
  encode_side_band(MmapRecord{.pid = 7, .start = 0x1000, .path = "/a b", .build_id = id, .protection = 5},
                   {.pid = 7, .tid = 8, .time = 99, .cpu = 2}, layout, bytes);

  const auto read = std::get<MmapRecord>(*decode_side_band(Record(bytes.data()), layout));
  EXPECT_EQ(read.path, "/a b");
  EXPECT_EQ(read.build_id.hex(), "0123456789abcdef");
  EXPECT_EQ(read.protection, 5);
  EXPECT_EQ(layout.origin_of(Record(bytes.data())).cpu, 2);
  EXPECT_EQ(layout.time_of(Record(bytes.data())), 99);
}

TEST(AttrCodec, ShorterAndLongerAttrsAreRead) {
  const Attr attr{.config = 5, .sample_regs_user = 7};
  Bytes bytes(200, std::byte{0xff});
  store_at(bytes.data(), attr);
  EXPECT_EQ(decode_attr(bytes, ByteOrder::native), attr);
  EXPECT_EQ(decode_attr(ByteSpan(bytes).first(oldest_attr_size), ByteOrder::native), Attr{.config = 5});
  EXPECT_EQ(smallest_attr_size(attr), 96);
}

TEST(EventNames, AreMadeUpFromTheAttr) {
  EXPECT_EQ(name_from_attr({.type = event_type::hardware, .exclude_guest = 1}), "cycles");
  EXPECT_EQ(name_from_attr({.type = event_type::software, .exclude_kernel = 1, .exclude_hv = 1}), "cpu-clock:u");
  EXPECT_EQ(name_from_attr({.type = event_type::hw_cache, .config = 0x10000, .exclude_guest = 1}),
            "L1-dcache-load-misses");
}

TEST(FeatureCodec, ACountThatTheBytesCannotHoldGivesNothing) {
  Features features;
  for (const Feature feature :
       {Feature::command_line, Feature::event_description, Feature::group_description, Feature::build_id}) {
    features.set(feature, Bytes(64, std::byte{0xff}));
  }
  EXPECT_THAT(features.command_line(), ::testing::IsEmpty());
  EXPECT_TRUE(features.described_events().empty());
  EXPECT_TRUE(features.groups().empty());
  EXPECT_TRUE(features.build_ids().empty());
}

}  // namespace
}  // namespace sonde::perfdata
