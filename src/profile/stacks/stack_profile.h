// The distinct stacks of a profile, as one tree, and how much each thread spent in each. Flame graphs and all exports
// are made from this. It refers to no recording, and its order does not depend on how it was built.
#pragma once
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "base/result.h"
#include "base/tables/id_table.h"
#include "base/tables/string_pool.h"

namespace sonde::profile {

// A function, or one instruction's place in it.
struct StackFrame {
  enum class Kind : uint8_t { user, kernel, generated, waiting, label };  // A label names a thread or the like.

  std::string_view name;    // Printable, and never empty.
  std::string_view binary;  // As a report shows it. Empty if there is none.
  Kind kind = Kind::user;
  bool is_inlined = false;
  std::string_view path;      // Of the binary.
  std::string_view build_id;  // In hexadecimal.
  std::string_view symbol;    // The name as it is stored.
  // These three only in a profile with addresses.
  std::string_view file;
  uint32_t line = 0;
  uint64_t address = 0;  // The offset in the binary, or the address of code that has no file.

  auto operator<=>(const StackFrame&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const StackFrame& frame) {
    return Hash::combine(std::move(hash), frame.name, frame.binary, frame.line, frame.address);
  }
};

// The innermost frame of a stack that waits, where such stacks are shown among those that run.
inline constexpr StackFrame waiting_frame{.name = "[waiting]", .kind = StackFrame::Kind::waiting};

// How an event's samples count towards something.
struct StackRate {
  double per_period = 0;
  double per_sample = 0;

  bool is_used() const { return per_period != 0 || per_sample != 0; }
  double of(uint64_t samples, uint64_t period) const {
    return per_period * static_cast<double>(period) + per_sample * static_cast<double>(samples);
  }
};

enum class StackUnit : uint8_t { count, nanoseconds, bytes };
constexpr std::string_view unit_name(StackUnit unit) {
  constexpr std::string_view names[] = {"count", "nanoseconds", "bytes"};
  return names[static_cast<size_t>(unit)];
}

struct StackEvent {
  std::string name;
  StackUnit unit = StackUnit::count;  // Of its periods.
  bool is_waiting = false;
  bool is_baseline = false;  // It belongs to the older of two profiles.
  double scale = 1;          // What a period of 1 stands for.
  StackRate wall;            // Towards wall time, in a profile with waiting.
  uint64_t samples = 0;
  uint64_t period = 0;
  bool has_one_period = true;     // All its samples weigh the same.
  uint64_t bytes_per_sample = 0;  // Of the heap, whose `samples` are the allocations that they stand for.
};

struct StackThread {
  std::string_view name;  // Empty where stacks come without threads.
  int32_t pid = 0;
  int32_t tid = 0;
  std::string_view command_line;  // Empty if unknown.

  auto operator<=>(const StackThread&) const = default;
  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, const StackThread& thread) {
    return Hash::combine(std::move(hash), thread.name, thread.tid);
  }
};

struct StackCount {
  static constexpr uint16_t no_slice = UINT16_MAX;

  uint32_t node = 0;
  uint32_t thread = 0;
  uint32_t event = 0;
  uint16_t slice = no_slice;  // Of the timeline.
  uint64_t samples = 0;
  uint64_t period = 0;
};

struct TimedSample {
  uint64_t time;
  uint64_t period;
  uint32_t node;
  uint32_t event;

  auto operator<=>(const TimedSample&) const = default;
};

struct StackProfile {
  // A stack. Node 0 is the empty one. Each node comes just before all that it calls, and those go by their frames.
  struct Node {
    uint32_t parent = 0;
    uint32_t frame = 0;
  };
  struct Timeline {
    uint64_t first = 0;  // The times of the samples, in nanoseconds.
    uint64_t last = 0;
    uint64_t start = 0;  // Of slice 0.
    uint64_t slice_length = 0;
    uint32_t slices = 0;
  };
  struct Origin {
    std::string title;  // The recorded command, or else the file.
    std::string host;
    uint64_t wall_time = 0;  // Of the first sample, in nanoseconds since 1970.
    std::string file;        // Its name, if it has one.
    std::string system;
    std::string processor;
    std::vector<Error> caveats;       // What the samples leave out.
    std::vector<Error> code_caveats;  // What their stacks and names lack.
  };

  // Replaces `stack` with the node's frames, the outermost first.
  void list_frames(uint32_t node, std::vector<uint32_t>& stack) const;
  // The frame that has the Self, as in `report`: the innermost that is not inlined and, for a wait, not the kernel's.
  const StackFrame& self_frame(const StackCount& count) const;

  Origin origin;
  std::optional<Origin> baseline_origin;  // In a comparison of two files.
  Timeline timeline;
  std::vector<uint64_t> heap_levels;  // The most bytes that were held in each slice. Empty without a heap.
  std::vector<StackEvent> events;
  std::vector<StackThread> threads;  // Sorted.
  std::vector<StackFrame> frames;    // Sorted.
  std::vector<Node> nodes;
  std::vector<StackCount> counts;                 // By node, thread, event and slice, with one for each.
  std::vector<std::vector<TimedSample>> samples;  // By thread, and then by time. Empty unless they were asked for.
  std::shared_ptr<StringPool> texts = std::make_shared<StringPool>();  // What the views above point into.
};

// The ids that it gives out hold only until finish().
class StackProfileBuilder {
 public:
  StackProfileBuilder() { profile.nodes.emplace_back(); }

  // These copy the texts.
  uint32_t frame(const StackFrame& frame);
  uint32_t thread(const StackThread& thread);
  uint32_t child(uint32_t parent, uint32_t frame);

  // Puts all in order, adds up counts that belong together, and gives each event its totals.
  // Nodes whose ids are in `renumbered` get their new ones there.
  StackProfile finish(std::span<uint32_t> renumbered = {}) &&;

  StackProfile profile;  // Add events, counts and samples here.

 private:
  std::string_view keep(std::string_view text) const {
    return text.empty() ? "" : std::string_view(*profile.texts->intern(text));
  }
  std::vector<uint32_t> order_nodes(std::span<const uint32_t> frame_ranks);

  absl::flat_hash_map<StackFrame, uint32_t> frames_;
  absl::flat_hash_map<StackThread, uint32_t> threads_;
  IdTable children_;
};

}  // namespace sonde::profile
