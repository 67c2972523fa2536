#include "perfdata/reading/reader.h"

#include <unistd.h>

#include <random>

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "perfdata/reading/sample_decoder.h"
#include "support/recording_builder.h"
#include "support/sandbox.h"
#include "support/shuffled_recording.h"

namespace sonde::perfdata {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::RecordingBuilder;
using Form = RecordingBuilder::Form;

class Reading : public ::testing::Test {
 protected:
  // Each sample as "EVENT TIME PERIOD CHAIN...", in the order of time, or the error.
  std::vector<std::string> read(const std::string& path, const ReadOptions& options = {},
                                size_t window_bytes = 1 << 20) {
    Result<Reader> reader = Reader::open(path, notes, options);
    if (!reader) return {reader.error().summary()};
    const EventTable& events = reader->metadata().events;
    std::vector<std::string> lines;
    SampleDecoder decoder(events);
    WindowReader windows;
    const auto describe = [&](uint32_t event, const Sample& sample) {
      lines.push_back(fmt::format("{} {} {}", events[event].name, sample.time, sample.period));
      for (size_t i = 0; i < sample.callchain.size(); ++i)
        lines.back() += fmt::format(" {}", static_cast<int64_t>(sample.callchain[i]));
    };
    while (const std::optional<Batch> batch = reader->next_batch().value()) {
      for (const Window& window : batch->ordered_windows(window_bytes)) {
        const std::span<const OrderedRecord> records = windows.read(window, events).value();
        for (const OrderedRecord& record : records) decoder.for_each_sample(record, describe);
      }
    }
    counts = reader->counts();
    return lines;
  }
  std::vector<std::string> read(const RecordingBuilder& built, Form form = Form::file) {
    return read(built.write(sandbox.path("perf.data"), form));
  }
  std::string bytes_of(const RecordingBuilder& built, Form form = Form::file) {
    return read_file(built.write(sandbox.path("whole.data"), form)).value();
  }
  static RecordingBuilder three_samples() {
    return RecordingBuilder().sample(1, 7, {1}).sample(2, 7, {1}).sample(3, 7, {1});
  }

  testing::Sandbox sandbox;
  Output said;
  Notes notes{said};
  RecordCounts counts;
};

TEST_F(Reading, AnyOrderThatTheRoundsAllowGivesTheSamplesByTime) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    const RecordingBuilder sorted = testing::random_recording(seed, 300);
    const std::vector<std::string> expected = read(sorted);
    ASSERT_EQ(expected.size(), 300);
    const RecordingBuilder shuffled = testing::shuffle_within_rounds(sorted, seed);
    for (const Form form : {Form::file, Form::pipe, Form::compressed}) {
      const ReadOptions tight{.batch_bytes = seed * 500, .memory_bytes = seed % 2};
      EXPECT_EQ(read(shuffled.write(sandbox.path("shuffled.data"), form), tight, 1 + seed * 300), expected)
          << "seed " << seed;
    }
  }
  EXPECT_EQ(said.text(), "");
}

using KeptTables = std::map<uint64_t, Bytes>;

class IndexInMemory : public Index {
 public:
  explicit IndexInMemory(KeptTables& tables) : tables_(tables) {}
  ByteSpan find(uint64_t number) const override { return tables_.contains(number) ? tables_[number] : ByteSpan(); }
  void keep(uint64_t number, ByteSpan table) const override { tables_[number].assign(table.begin(), table.end()); }

 private:
  KeptTables& tables_;
};

ReadOptions indexed_in(KeptTables& tables) {
  return {.batch_bytes = 50'000,
          .open_index = [&](const struct stat&) { return std::make_unique<IndexInMemory>(tables); }};
}

// Two CPUs and two events, with long and short runs of samples, some of which have no time.
RecordingBuilder runs_of_samples(uint64_t seed) {
  std::mt19937_64 random(seed);
  RecordingBuilder built(
      {testing::timer_event(sample_field::callchain), testing::timer_event(sample_field::callchain, "other", 2)});
  for (uint64_t round = 1; round <= 6; ++round) {
    for (uint64_t cpu = 0; cpu < 2; ++cpu) {
      for (uint64_t i = 0, count = random() % 900; i < count; ++i) {
        const uint64_t time = random() % 300 == 0 ? 0 : 10'000 * round + 2 * i + cpu;
        if (random() % 100 == 0) built.exec(time, 7, "app");
        built.sample(time, 7, {random() % 50}, 1, random() % 2);
      }
    }
    built.end_round();
  }
  return built;
}

TEST_F(Reading, AnIndexOfTheSamplesChangesNeitherRecordsNorCounts) {
  const auto counted = [&] {
    return std::tuple(counts.by_type, counts.samples_by_event, counts.sample_time.first, counts.sample_time.last);
  };
  for (uint64_t seed = 0; seed < 4; ++seed) {
    std::string bytes = bytes_of(runs_of_samples(seed), seed % 2 ? Form::pipe : Form::file);
    if (seed >= 2) bytes.replace(bytes.size() / 16 * 8, 200, 200, '\0');
    const std::string path = sandbox.write("runs.data", bytes);
    // An observer has each record taken alone.
    const auto expected = read(path, {.observer = [](Record, uint64_t, const Metadata&) {}, .batch_bytes = 50'000});
    const auto expected_counts = counted();
    KeptTables tables;
    for (const char* reading : {"first", "second"}) {
      EXPECT_EQ(read(path, indexed_in(tables), 30'000), expected) << reading << " with seed " << seed;
      EXPECT_EQ(counted(), expected_counts) << reading << " with seed " << seed;
      EXPECT_EQ(tables.size(), 1U);
    }
  }
}

TEST_F(Reading, IndexedSamplesAreNotWalkedAgainAndALostTableIsMadeAgain) {
  constexpr uint64_t count = 9000;
  RecordingBuilder built({testing::timer_event(sample_field::callchain)});
  for (uint64_t time = count; time > 0; --time) built.sample(time, 7, std::vector<uint64_t>(256, time));  // A run each.
  std::string bytes = bytes_of(built);
  KeptTables tables;
  const auto samples_found = [&] {
    Reader reader = Reader::open(sandbox.write("runs.data", bytes), notes, indexed_in(tables)).value();
    return reader.skip_to_end() ? reader.counts().samples_by_event.at(0) : 0;
  };
  ASSERT_EQ(samples_found(), count);
  const KeptTables whole = tables;
  ASSERT_EQ(whole.size(), 2U);
  for (const auto& [number, table] : whole) {
    tables.erase(number);
    EXPECT_EQ(samples_found(), count);
    EXPECT_TRUE(tables == whole);
  }
  bytes.replace(bytes.find(as_text(built.records[5])), sizeof(RecordHeader), sizeof(RecordHeader), '\0');
  EXPECT_EQ(samples_found(), count);
  tables.clear();
  EXPECT_EQ(samples_found(), count - 1);
}

TEST_F(Reading, AFileCutAtAnyByteGivesItsWholeSamplesAndOneWarning) {
  for (const Form form : {Form::file, Form::pipe}) {
    const std::string whole = bytes_of(three_samples(), form);
    const Bytes first_sample = three_samples().records.front();
    const size_t start = whole.find(as_text(first_sample));
    for (size_t size = start + 1; size < whole.size(); size += 5) {
      Output warnings;
      Notes fresh(warnings);
      Reader reader = Reader::open(sandbox.write("cut.data", whole.substr(0, size)), fresh).value();
      ASSERT_TRUE(reader.skip_to_end());
      const size_t samples = std::min<size_t>((size - start) / first_sample.size(), 3);
      EXPECT_EQ(reader.counts().samples_by_event.at(0), samples) << size;
      EXPECT_EQ(reader.metadata().events[0].name, "cpu-clock");
      // A pipe that ends between records looks whole.
      const bool shows = form == Form::file || (samples < 3 && (size - start) % first_sample.size() != 0);
      if (shows) {
        EXPECT_EQ(std::ranges::count(warnings.text(), '\n'), 2) << size << ": " << warnings.text();
      }
    }
  }
}

TEST_F(Reading, AFileThatIsEmptiedWhileItIsBeingReadGivesAnError) {
  const std::string path = three_samples().write(sandbox.path("perf.data"));
  Reader reader = Reader::open(path, notes).value();
  const Batch batch = reader.next_batch().value().value();
  ASSERT_EQ(::truncate(path.c_str(), 0), 0);
  WindowReader windows;
  const auto records = windows.read(batch.unordered_windows(1 << 20).at(0), reader.metadata().events);
  ASSERT_FALSE(records);
  EXPECT_THAT(records.error().summary(), HasSubstr("cut short while it was being read"));
}

TEST_F(Reading, ADamagedRecordCostsOnlyItselfAndTheWarningHasItsOffset) {
  RecordingBuilder built;
  for (uint64_t time = 1; time <= 9; ++time) built.sample(time, 7, {1});
  const std::vector<RecordHeader> damages = {{RecordType::sample, 0, 0},
                                             {RecordType::sample, 0, UINT16_MAX},
                                             {RecordType{0xdeadbeef}, 0, 16},
                                             {RecordType{0}, 0, 0}};
  for (const Form form : {Form::file, Form::pipe}) {
    for (const RecordHeader& damage : damages) {
      std::string bytes = bytes_of(built, form);
      const size_t offset = bytes.find(as_text(built.records[2]));
      std::memcpy(&bytes[offset], &damage, sizeof damage);
      const std::string name = fmt::format("{}-{}.data", static_cast<int>(form), damage.size);

      const std::vector<std::string> samples = read(sandbox.write(name, bytes));

      EXPECT_THAT(samples,
                  ::testing::AllOf(::testing::SizeIs(8), ::testing::Not(::testing::Contains("cpu-clock 3 1"))));
      EXPECT_THAT(said.text(), HasSubstr(fmt::format("{} is damaged at byte {}: skipped {} bytes in 1 place", name,
                                                     offset, built.records[2].size())));
    }
  }
}

TEST_F(Reading, AFileWhoseRecorderNeverWroteItsSizeIsReadToItsEnd) {
  std::string bytes = bytes_of(three_samples());
  auto header = load<FileHeader>(as_bytes(bytes).data());
  bytes.resize(header.data.offset + header.data.size);
  header.data.size = 0;
  std::memcpy(bytes.data(), &header, sizeof header);

  EXPECT_THAT(read(sandbox.write("killed.data", bytes)), ::testing::SizeIs(3));
  EXPECT_THAT(said.text(), HasSubstr("its recorder was killed"));
}

TEST_F(Reading, WhatIsNotARecordingGetsOneClearLine) {
  EXPECT_THAT(read(sandbox.path("none")), ElementsAre(HasSubstr("no such file")));
  EXPECT_THAT(read(sandbox.write("empty", "")), ElementsAre(HasSubstr("it is empty")));
  EXPECT_THAT(read(sandbox.write("text", "hello")), ElementsAre(HasSubstr("not a perf.data recording")));
  EXPECT_THAT(read(sandbox.write("header", "PERFILE2h")), ElementsAre(HasSubstr("ends inside its header")));
  EXPECT_THAT(read("/proc/self/exe"), ElementsAre(HasSubstr("it is a program")));
  EXPECT_THAT(read(sandbox.path()), ElementsAre(HasSubstr("it is a directory")));
}

TEST_F(Reading, UnknownRecordsAndTraceDataAreSteppedOver) {
  RecordingBuilder built;
  built.sample(1, 7, {1}).add(RecordType{200}, Bytes(16));
  const std::vector<uint64_t> trace_header = {24, 0, 0, 0, 0};
  built.add(RecordType::auxtrace, std::as_bytes(std::span(trace_header)));
  built.add(RecordType::sample, Bytes(16));  // Not a record, but 24 bytes of trace that look like one.
  built.sample(2, 7, {1});

  EXPECT_THAT(read(built), ElementsAre("cpu-clock 1 1", "cpu-clock 2 1"));
  EXPECT_EQ(counts.by_type[RecordType::sample], 2);
  EXPECT_THAT(said.text(), HasSubstr("skipped 1 record of unknown types"));
}

TEST_F(Reading, AGroupReadGivesEachMemberItsGrowth) {
  RecordingBuilder built(
      {testing::timer_event(sample_field::read, "leader", 1), testing::timer_event(sample_field::read, "member", 2)});
  for (Event& event : built.events) event.attr.read_format = read_field::group | read_field::id;
  for (const auto& [time, leader, member] : {std::array<uint64_t, 3>{1, 10, 5}, {2, 25, 5}, {3, 30, 9}}) {
    const std::vector<uint64_t> words = {2, leader, 1, member, 2};
    Sample sample{{7, 7, time}};
    sample.counters = *Counters::decode(std::as_bytes(std::span(words)), built.events[0].attr.read_format);
    built.add(sample);
  }
  EXPECT_THAT(read(built), ElementsAre("leader 1 10", "member 1 5", "leader 2 15", "leader 3 5", "member 3 4"));
}

TEST_F(Reading, DeferredChainsAreJoinedWhereverTheyAreStored) {
  RecordingBuilder built({testing::timer_event(sample_field::callchain)});
  built.events[0].attr.defer_callchain = 1;
  const auto add_sample = [&](uint64_t time, uint64_t cookie) {
    const std::vector<uint64_t> chain = {chain_marker::kernel, 9, chain_marker::user_deferred, cookie};
    Sample sample{{7, 7, time}};
    sample.callchain = Packed(chain);
    built.add(sample);
  };
  const auto add_chain = [&](uint64_t time, uint64_t cookie) {
    const std::vector<uint64_t> chain = {cookie * 10};
    built.add(DeferredChainRecord{cookie, Packed(chain)}, {7, 7, time});
  };
  add_chain(3, 1);  // From another CPU's ring, which was drained first.
  add_sample(1, 1);
  add_sample(4, 2);
  for (const uint64_t time : {5, 6, 7}) built.exec(time, 8, "other").end_round();
  add_chain(8, 2);
  add_sample(9, 3);  // Its chain never comes.

  EXPECT_THAT(read(built.write(sandbox.path("perf.data")), {.batch_bytes = 1}),
              ElementsAre("cpu-clock 1 0 -128 9 -512 10 -640 3", "cpu-clock 4 0 -128 9 -512 20 -640 8",
                          "cpu-clock 9 0 -128 9"));
}

TEST_F(Reading, TheFilesOfADirectoryAreMerged) {
  RecordingBuilder header, odd, even;
  header.features.set_number(Feature::directory_format, 1);
  sandbox.write("folder/data", bytes_of(header.exec(0, 7, "job")));
  odd.sample(1, 7, {1}).sample(3, 7, {1});
  even.sample(2, 7, {1});
  sandbox.write("folder/data.0", std::string(as_text(odd.records[0])).append(as_text(odd.records[1])));
  sandbox.write("folder/data.1", "");
  sandbox.write("folder/data.2", even.records[0]);

  EXPECT_THAT(read(sandbox.path("folder")), ElementsAre("cpu-clock 1 1", "cpu-clock 2 1", "cpu-clock 3 1"));
}

TEST_F(Reading, ABigEndianPipeIsConverted) {
  std::string bytes = "2ELIFREP";
  const auto put = [&](int width, std::initializer_list<uint64_t> values) {
    for (const uint64_t value : values) {
      for (int byte = width; byte-- > 0;) bytes += static_cast<char>(value >> (8 * byte));
    }
  };
  put(8, {pipe_header_size});
  put(4, {static_cast<uint32_t>(RecordType::attr), 8 + oldest_attr_size, event_type::software, oldest_attr_size});
  put(8, {software_event::task_clock, 250, sample_field::tid | sample_field::time | sample_field::callchain, 0});
  put(8, {uint64_t{0b00000110} << 56 | uint64_t{0b00100000} << 40, 0, 0});  // No kernel or hypervisor; sample_id_all.
  put(4, {static_cast<uint32_t>(RecordType::sample), 48, 7, 8});
  put(8, {1234, 2, 11, 22});

  EXPECT_THAT(read(sandbox.write("big.data", bytes)), ElementsAre("task-clock:u 1234 250 11 22"));
}

TEST_F(Reading, EitherFormCanComeThroughAPipe) {
  for (const Form form : {Form::file, Form::pipe}) {
    three_samples().write(sandbox.path("sent.data"), form);
    EXPECT_THAT(sandbox.must("cat sent.data | sonde report -q -F sample"), HasSubstr(" 3\n"));
  }
}

}  // namespace
}  // namespace sonde::perfdata
