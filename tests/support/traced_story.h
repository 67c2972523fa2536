// For tests of commands that read tracepoints, on made-up stories whose figures can be worked out by hand.
#pragma once
#include <gmock/gmock.h>

#include "support/sandbox.h"
#include "support/tracepoint_builder.h"

namespace sonde::testing {

class TracedStory : public ::testing::Test {
 protected:
  struct Expectation {
    std::string_view words, shown, hidden;
  };

  static uint64_t at(uint64_t milliseconds) { return 1'000'000'000 + milliseconds * 1'000'000; }
  static uint64_t in_function(uint64_t index) { return TracepointBuilder::kernel_start + index * 0x100 + 0x10; }

  Outcome view(std::string_view command) {
    std::vector<std::string> words;
    for (const std::string_view word : split_list(command, ' ')) words.emplace_back(word);
    words.insert(words.end(), {"-i", box.path("story.data")});
    if (words[0] != "kvm") words.insert(words.end(), {"--kallsyms", box.path("kallsyms")});
    return run_in_process(words);
  }

  void expect_all(std::initializer_list<Expectation> cases) {
    story.write(box.path("story.data"));
    for (const auto& [words, shown, hidden] : cases) {
      const Outcome outcome = view(words);
      const std::string text = squeezed_lines(outcome.out + outcome.err);
      EXPECT_THAT(text, ::testing::HasSubstr(shown)) << words;
      if (!hidden.empty()) {
        EXPECT_THAT(text, ::testing::Not(::testing::HasSubstr(hidden))) << words;
      }
    }
  }

  Sandbox box;
  TracepointBuilder story;
};

}  // namespace sonde::testing
