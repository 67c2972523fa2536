// For tests that record real programs. Debian's perf reads the results, as a judge that shares no code with sonde.
#pragma once
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/lines.h"
#include "perfdata/reading/reader.h"
#include "support/abilities.h"
#include "support/sandbox.h"

namespace sonde::testing {

struct StoredRecording {
  perfdata::Metadata metadata;
  perfdata::RecordCounts counts;
  std::string warnings;

  uint64_t count(perfdata::RecordType type) const {
    return counts.by_type.contains(type) ? counts.by_type.at(type) : 0;
  }
  uint64_t samples() const { return count(perfdata::RecordType::sample); }
  const perfdata::Attr& attr() const { return metadata.events[0].attr; }
};

inline StoredRecording read_stored_recording(const std::string& path) {
  Output messages;
  Notes notes(messages);
  Result<perfdata::Reader> reader = perfdata::Reader::open(path, notes);
  if (!reader) throw std::runtime_error(reader.error().summary());
  EXPECT_TRUE(reader->skip_to_end());
  return {reader->metadata(), reader->counts(), messages.text()};
}

class RecordingFixture : public ::testing::Test, protected Sandbox {
 protected:
  void SetUp() override {
    // `record` samples each millisecond of user time. `await` waits for a file.
    write("shell", R"(
      record() { sonde record -e cpu-clock:u -F 999 -o perf.data "$@"; }
      build() { cc -O2 -I"$PROGRAMS" "$PROGRAMS/recorded_job.c" "$@"; }
      await() { until [ -e "$1" ]; do sleep 0.01; done; }
    )");
    if (!may_open_events()) GTEST_SKIP() << "events cannot be opened here";
  }

  Outcome attempt(std::string_view script) const { return run(fmt::format(". ./shell\n{}", script)); }
  std::string succeed(std::string_view script) const { return must(fmt::format(". ./shell\n{}", script)); }
  StoredRecording stored(std::string_view name = "perf.data") const { return read_stored_recording(path(name)); }

  // The percentage of samples whose frames, as "leaf;caller;...;", hold this text.
  double share(std::string_view frames, std::string_view script = "perf script -i perf.data") const {
    const std::string text = must(fmt::format("{} -F tid,ip,sym", script));
    std::vector<std::string> stacks;
    for (std::string_view rest = text; !rest.empty();) {
      std::string_view line = take_until(rest, '\n');
      if (trim(line).empty()) continue;
      if (!line.starts_with('\t')) {
        stacks.emplace_back(";");
        take_word(line);
      }
      if (!take_word(line).empty()) stacks.back() += fmt::format("{};", trim(line));
    }
    EXPECT_GE(stacks.size(), 30U) << text;
    const auto has_frames = [&](const std::string& stack) {
      return stack.find(fmt::format(";{};", frames)) != stack.npos;
    };
    return 100.0 * static_cast<double>(std::ranges::count_if(stacks, has_frames)) / static_cast<double>(stacks.size());
  }

  bool may_make_containers() const { return run("unshare -Urmpf mount -t tmpfs none /mnt").status == 0; }
};

}  // namespace sonde::testing
