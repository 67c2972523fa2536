// The text of one window of records. Windows are formatted in parallel, so the few fields that depend on earlier
// samples are left as gaps, which the writer fills as the chunks come to it in order.
#pragma once
#include <functional>
#include <optional>

#include <absl/container/flat_hash_map.h>

#include "base/output.h"
#include "base/text_buffer.h"

namespace sonde::features {

struct TimeStyle {
  enum class Since { boot, first_sample, previous_sample };
  Since since = Since::boot;
  bool nanoseconds = false;
};

void add_time(TextBuffer& out, uint64_t time, TimeStyle style);

struct ScriptChunk {
  struct Gap {
    enum class Kind {
      time,     // `value` is the sample's.
      padding,  // A column is as wide as its longest text so far. `value` is the length of this one.
      repeat,   // The next `size` bytes are dropped if the thread's last such gap had the same `value`.
      event,    // What follows is a sample of the event `value`, which has a file of its own.
    };
    size_t offset;
    Kind kind;
    uint64_t value;
    int32_t tid = 0;
    size_t size = 0;
  };

  void leave_gap(Gap::Kind kind, uint64_t value) { gaps.push_back({text.size(), kind, value}); }
  void add_unless_repeated(std::string_view line, uint64_t identity, int32_t tid) {
    gaps.push_back({text.size(), Gap::Kind::repeat, identity, tid, line.size()});
    text.add(line);
  }

  TextBuffer text;
  std::vector<Gap> gaps;
};

class ScriptWriter {
 public:
  ScriptWriter(Output& out, TimeStyle time_style) : out_(&out), time_style_(time_style) {}

  void write(ScriptChunk& chunk);  // Leaves it empty.
  std::function<Output&(uint32_t event)> file_of_event;

 private:
  void fill(const ScriptChunk::Gap& gap);

  Output* out_;
  TimeStyle time_style_;
  uint64_t base_time_ = 0;
  uint64_t column_width_ = 0;
  absl::flat_hash_map<int32_t, uint64_t> last_lines_;  // By thread.
  TextBuffer filling_;
};

}  // namespace sonde::features
