// The views of the scheduler that print as they listen: `sched timehist` and `sched map`.
#pragma once
#include "base/output.h"
#include "features/sched/sched_history.h"

namespace sonde::features {

struct TimehistStyle {
  bool rows = true;
  bool wakeups = false, migrations = false, next = false;
  bool cpu_visual = false, priority = false, state = false, before_migration = false;
  uint32_t cpu_count = 0;
};

class TimehistPrinter : public SchedListener {
 public:
  // Prints the headings.
  TimehistPrinter(Output& out, SchedHistory& history, const resolve::FrameTable& frames, TimehistStyle style);

  void switched(const SchedSwitch& event) override;
  void lost(uint64_t time) override { history_.add_loss(time); }
  void woke(const SchedEvent& event) override;
  void migrated(const SchedEvent& event, int32_t from, int32_t to) override;
  bool wants_more() const override { return !out_.failed(); }

 private:
  void start_line(uint64_t time, uint32_t cpu, char mark);
  void add_padded(std::string_view text, size_t width);
  void add_time(uint64_t nanoseconds);

  Output& out_;
  SchedHistory& history_;
  const resolve::FrameTable& frames_;
  TimehistStyle style_;
  std::string line_;
};

struct MapStyle {
  bool compact = false;   // A CPU gets its column when it first switches.
  std::vector<int> cpus;  // Sorted. Only their switches get a line.
  std::vector<std::string> names;
  bool partial_names = false;
  std::vector<int> marked_tasks, marked_cpus;
};

class MapPrinter : public SchedListener {
 public:
  MapPrinter(Output& out, MapStyle style) : out_(out), style_(std::move(style)) {}

  void switched(const SchedSwitch& event) override { show(event); }
  void arrived(const SchedEvent& event, bool is_late) override {
    if (!is_late) show(event);
  }
  bool wants_more() const override { return !out_.failed(); }

 private:
  struct Legend {
    std::string code;  // Empty until the task is wanted.
    std::string told_name;
  };
  bool is_wanted(const SchedTask& task) const;
  void show(const SchedEvent& event);
  void print_line(const SchedEvent& event, std::string_view code, std::string_view remark);

  Output& out_;
  MapStyle style_;
  ByTask<Legend> legends_;
  size_t codes_given_ = 0;
  std::vector<std::string> codes_;  // By CPU, of what runs there.
  std::vector<bool> runs_marked_;   // By CPU.
  std::vector<uint32_t> columns_;
  std::string line_;
};

}  // namespace sonde::features
