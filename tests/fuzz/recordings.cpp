#include "fuzz/targets.h"
#include "perfdata/reading/reader.h"
#include "support/sandbox.h"

namespace sonde::fuzz {

// The last byte picks the command, which then runs whole. The kernel has one symbol, as reading the real ones is slow.
void recording(ByteSpan input) {
  static const std::vector<std::vector<std::string>> commands = {
      {"report", "--header", "-I"},
      {"report", "-D"},
      {"report", "--stats"},
      {"report", "--mmaps"},
      {"report", "--no-children", "-H", "-s", "pid,cpu,dso,srcline,time"},
      {"report", "--branch-history"},
      {"report", "--mem-mode"},
      {"report", "-s", "trace_fields"},
      {"script"},
      {"script", "--show-mmap-events", "--show-task-events", "--show-switch-events", "-F", "+misc,srcline"},
      {"script", "-F", "+brstacksym,iregs"},
      {"inject", "-b", "-o", "/dev/null"},
      {"report", "-s", "typeoff"},
      {"kmem", "stat", "--caller", "--alloc"},
      {"kwork", "top"},
      {"timechart", "-o", "/dev/null"},
      {"lock", "report"},
      {"sched", "stats", "report"},
  };
  static const MemoryFile symbols(as_bytes("ffffffff81000000 T _text\n"));
  if (input.empty()) return;
  const MemoryFile file(input.first(input.size() - 1));
  std::vector<std::string> words = commands[static_cast<size_t>(input.back()) % commands.size()];
  words.insert(words.end(), {"-i", file.path()});
  if (words[0] != "inject" && words[0] != "sched") words.insert(words.end(), {"--kallsyms", symbols.path()});
  const int status = testing::run_in_process(std::move(words)).status;
  require(status == 0 || status == 1 || status == 129);
}

void archive(ByteSpan input) {
  Output said;
  Notes notes(said);
  const MemoryFile file(input);
  if (auto reader = perfdata::Reader::open(file.path(), notes)) (void)reader->skip_to_end();
}

}  // namespace sonde::fuzz
