// Goes through a part's stacks in an order in which each mostly starts as the one before did, and spends time only on
// where they differ. A row that many stacks in a run pass through is then met once for them all.
#pragma once
#include "profile/tables/merged_histogram.h"

namespace sonde::profile {

struct RowKey {
  uint32_t event = 0;
  uint32_t context = 0;
  uint32_t code = 0;

  bool operator==(const RowKey&) const = default;
};

// By event, context and then stack, from the end that graphs show first.
void sort_by_stack(MergedHistogram::Part& part, bool from_root);

// `Note` is what the caller keeps for each passage.
template <typename Note>
class StackSweep {
 public:
  // The first line by which the current stack passes through a row.
  struct Passage {
    RowKey row;
    uint32_t start = 0;
    Note note;
  };

  StackSweep(const Query& query, const SymbolizedFrames& symbols, const MergedHistogram::Part& part)
      : symbols_(symbols),
        part_(part),
        from_root_(query.from_root),
        places_(query.layout.has_children() ? symbols.codes.size() : 0, nowhere) {}

  // Goes on to this entry's stack. It calls `leave(passage)` for those that end, the last first, and then
  // `enter(passage)` for the new ones. Returns the number of lines that have stayed.
  template <typename Leave, typename Enter>
  uint32_t move_to(const MergedKey& key, Leave leave, Enter enter) {
    const bool is_same_owner = std::exchange(owner_, {key.event, key.context}) == RowKey{key.event, key.context};
    const uint32_t shared = take_lines(part_.stacks[key.stack], is_same_owner);
    leave_from(shared, leave);
    for (uint32_t start = shared; start < lines_.size() && !places_.empty(); ++start) {
      const uint32_t code = lines_[start].code;
      if (places_[code] != nowhere) continue;
      places_[code] = passages_.size();
      enter(passages_.emplace_back(Passage{{key.event, key.context, code}, start}));
    }
    return shared;
  }

  // A passage is no longer among the current ones when `leave` gets it.
  template <typename Leave>
  void leave_from(uint32_t start, Leave leave) {
    while (!passages_.empty() && passages_.back().start >= start) {
      const Passage passage = passages_.back();
      passages_.pop_back();
      places_[passage.row.code] = nowhere;
      leave(passage);
    }
  }

  std::span<const StackLine> lines() const { return lines_; }  // In the order in which graphs show them.
  // Null if there is none.
  Passage* last_passage() { return passages_.empty() ? nullptr : &passages_.back(); }
  Passage* passage_through(uint32_t code) {
    return places_.empty() || places_[code] == nowhere ? nullptr : &passages_[places_[code]];
  }

 private:
  static constexpr uint32_t nowhere = UINT32_MAX;
  struct Frame {
    uint32_t symbolized;
    uint32_t end;  // In lines_.
  };

  template <typename T>
  const T& in_order(std::span<const T> items, size_t index) const {
    return items[from_root_ ? items.size() - 1 - index : index];
  }

  uint32_t take_lines(std::span<const uint32_t> stack, bool may_share) {
    const size_t most = may_share ? std::min(stack.size(), frames_.size()) : 0;
    size_t depth = 0;
    while (depth < most && frames_[depth].symbolized == in_order(stack, depth)) ++depth;
    frames_.resize(depth);
    uint32_t shared = depth > 0 ? frames_.back().end : 0;
    if (!may_share) lines_.clear();
    // Frames that differ in what is inlined there still start alike.
    for (uint32_t end = shared; depth < stack.size(); frames_.push_back({in_order(stack, depth++), end})) {
      const std::span<const StackLine> lines = symbols_.symbolized_frames[in_order(stack, depth)];
      for (size_t i = 0; i < lines.size(); ++i, ++end) {
        const StackLine line = in_order(lines, i);
        if (end == lines_.size()) {
          lines_.push_back(line);
        } else if (std::exchange(lines_[end], line) == line && shared == end) {
          ++shared;
        }
      }
    }
    lines_.resize(frames_.empty() ? 0 : frames_.back().end);
    return shared;
  }

  const SymbolizedFrames& symbols_;
  const MergedHistogram::Part& part_;
  bool from_root_;
  RowKey owner_;
  std::vector<Frame> frames_;
  std::vector<StackLine> lines_;
  std::vector<Passage> passages_;
  std::vector<uint32_t> places_;  // In passages_, by code. Empty if rows have no children.
};

}  // namespace sonde::profile
