#include "perfdata/writing/writer.h"

#include <filesystem>
#include <random>

#include <gmock/gmock.h>

#include "perfdata/reading/reader.h"
#include "support/recording_builder.h"
#include "support/sandbox.h"

namespace sonde::perfdata {
namespace {

Output nowhere;
Notes unheard(nowhere);  // NOLINT(bugprone-throwing-static-initialization)

// Bytes that do not compress, in samples of any size up to the largest.
Bytes random_raw_samples(const Event& event, std::mt19937& random, size_t count, uint64_t& time) {
  Bytes records;
  for (size_t i = 0; i < count; ++i) {
    Bytes raw(random() % 8 == 0 ? 65'000 + random() % 50 * 8 + 4 : random() % 64 * 8 + 4);
    std::ranges::generate(raw, [&random] { return static_cast<std::byte>(random()); });
    Sample sample;
    sample.time = ++time;
    sample.id = event.ids.front();
    sample.raw = raw;
    EXPECT_TRUE(SampleLayout(event.attr).encode(sample, records));
  }
  return records;
}

struct WrittenSamples {
  Bytes bytes;
  std::string event_name;
  std::string hostname;
};

WrittenSamples read_written_samples(const std::string& path) {
  WrittenSamples written;
  Output messages;
  Notes notes(messages);
  ReadOptions options;
  options.observer = [&written](Record record, uint64_t, const Metadata&) {
    if (record.type() == RecordType::sample) ByteWriter(written.bytes).append(record.bytes());
  };
  Result<Reader> reader = Reader::open(path, notes, options);
  EXPECT_TRUE(reader && reader->skip_to_end());
  if (!reader) return {};
  written.event_name = reader->metadata().events[0].name;
  written.hostname = reader->metadata().features.text(Feature::hostname);
  return written;
}

class WriterAtEachMoment : public ::testing::TestWithParam<int> {};

TEST_P(WriterAtEachMoment, EveryEndedRoundReadsBack) {
  const testing::Sandbox sandbox;
  const std::vector<Event> events = {testing::timer_event(sample_field::raw, "ticks")};
  Features features;
  features.set_text(Feature::hostname, "here");
  Result<OutputFile> file = OutputFile::create(sandbox.path("out"));
  Result<Writer> writer = Writer::start(*file, events, features, GetParam());
  ASSERT_TRUE(writer && file->commit(unheard));

  std::mt19937 random(GetParam());
  Bytes all;
  uint64_t time = 0;
  for (int round = 0; round < 8; ++round) {
    const Bytes records = random_raw_samples(events[0], random, random() % 60, time);
    ByteWriter(all).append(records);
    ASSERT_TRUE(writer->write(records) && (round < 7 ? writer->end_round() : writer->finish()));

    const WrittenSamples written = read_written_samples(sandbox.path("out"));
    ASSERT_TRUE(written.bytes == all) << "round " << round;
    EXPECT_EQ(written.event_name, "ticks");
    EXPECT_EQ(written.hostname, "here");
  }
  EXPECT_EQ(std::stoull(sandbox.must("perf script -i out -F time | wc -l")), time);
}

INSTANTIATE_TEST_SUITE_P(CompressionLevels, WriterAtEachMoment, ::testing::Values(0, 1, 7));

TEST(UnfinishedFile, CanBeCopiedThoughAFeaturesNumberIsOutOfRange) {
  const testing::Sandbox sandbox;
  const std::vector<Event> events = {testing::timer_event(sample_field::raw, "ticks")};
  Features features;
  features.set_text(Feature{feature_limit}, "damage");
  features.set_text(Feature::hostname, "here");
  Result<OutputFile> file = OutputFile::create(sandbox.path("cut"));
  Result<Writer> writer = Writer::start(*file, events, features, 0);
  ASSERT_TRUE(writer && file->commit(unheard) && writer->end_round());

  sandbox.must("sonde inject -i cut -o copy");
  EXPECT_EQ(read_written_samples(sandbox.path("copy")).hostname, "here");
}

TEST(OutputFile, LeavesEverythingAsItWasUntilCommitted) {
  const testing::Sandbox sandbox;
  sandbox.write("out", "first");
  EXPECT_TRUE(OutputFile::create(sandbox.path("out")));
  EXPECT_TRUE(OutputFile::create(sandbox.path("new")));
  EXPECT_EQ(sandbox.must("grep . *"), "first\n");

  EXPECT_TRUE(OutputFile::create(sandbox.path("out"))->commit(unheard));
  EXPECT_EQ(sandbox.must("ls; cat out.old"), "out\nout.old\nfirst");
}

TEST(OutputFile, MovesARecordingsFolderAsideButNoOther) {
  const testing::Sandbox sandbox;
  sandbox.must("mkdir threads mine; touch threads/data threads/data.0 mine/data");

  EXPECT_EQ(OutputFile::create(sandbox.path("mine")).error().why, "it is a directory");
  EXPECT_TRUE(OutputFile::create(sandbox.path("threads"))->commit(unheard));
  EXPECT_TRUE(std::filesystem::exists(sandbox.path("threads.old/data.0")));
}

TEST(OutputFile, ClosesAnEmptyFileToOthersAndLeavesADeviceInPlace) {
  const testing::Sandbox sandbox;
  sandbox.must("touch empty; chmod 666 empty; ln -s /dev/null device");

  EXPECT_TRUE(OutputFile::create(sandbox.path("empty"))->commit(unheard));
  EXPECT_TRUE(OutputFile::create(sandbox.path("device"))->commit(unheard));
  EXPECT_EQ(sandbox.must("stat -L -c '%n %a' *"), "device 666\nempty 600\n");
}

}  // namespace
}  // namespace sonde::perfdata
