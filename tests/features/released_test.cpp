// What released versions stored still reads as it did. tests/released has the files.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "base/lines.h"
#include "support/sandbox.h"

namespace sonde::testing {
namespace {

class ReleasedFiles : public ::testing::Test, protected Sandbox {
 protected:
  void SetUp() override { must(R"(cp -r "$PROGRAMS"/../released/version-1/* . && tar -xzf cache.tar.gz)"); }
};

TEST_F(ReleasedFiles, GiveTheAnswersThatTheyGaveThen) {
  const std::string commands = must("cat commands.txt");
  size_t count = 0;
  for (LineReader lines(commands); auto line = lines.next(); ++count) {
    const std::string_view name = take_word(*line), command = trim(*line);
    const Outcome outcome = run(fmt::format("TZ=UTC sonde {}", command));
    const bool answers_on_stderr = command.starts_with("stat") || command.starts_with("trace");
    EXPECT_EQ(outcome.status, 0) << command << "\n" << outcome.err;
    EXPECT_EQ(outcome.out + (answers_on_stderr ? outcome.err : ""), must(fmt::format("cat expected/{}.txt", name)))
        << command;
  }
  EXPECT_GE(count, 17U);
}

TEST_F(ReleasedFiles, ExportTheArgumentsThatTheyHoldOnlyOnRequest) {
  using ::testing::HasSubstr;
  for (const std::string_view command : {"flame -o -", "export --format jsonl", "export --format speedscope"}) {
    EXPECT_THAT(must(fmt::format("sonde {} -i stacks.data", command)), ::testing::Not(HasSubstr("oats.txt")));
    EXPECT_THAT(must(fmt::format("sonde {} -i stacks.data --cmdline", command)), HasSubstr("./mill oats.txt"));
  }
}

}  // namespace
}  // namespace sonde::testing
