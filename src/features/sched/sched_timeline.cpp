#include "features/sched/sched_timeline.h"

#include <fmt/compile.h>

#include "base/text.h"
#include "features/sched/sched_text.h"

namespace sonde::features {
namespace {

constexpr size_t task_column_width = 30;
constexpr size_t blank_times_width = 35;

}  // namespace

TimehistPrinter::TimehistPrinter(Output& out, SchedHistory& history, const resolve::FrameTable& frames,
                                 TimehistStyle style)
    : out_(out), history_(history), frames_(frames), style_(style) {
  if (!style.rows) return;
  std::string names = "           time    cpu ", units(names.size(), ' '), rules = "--------------- ------ ";
  if (style.cpu_visual) {
    names += ' ';
    for (uint32_t cpu = 0; cpu <= style.cpu_count; ++cpu) names += "0123456789abcdef"[cpu % 16];
    names += ' ';
    units.append(style.cpu_count + 3, ' ');
    rules.append(" ").append(style.cpu_count + 1, '-') += ' ';
  }
  names += fmt::format(" {:<{}}", "task name", task_column_width);
  units += fmt::format(" {:<{}}", "[tid/pid]", task_column_width);
  rules.append(" ").append(task_column_width, '-');
  const auto add = [&](std::string_view name, std::string_view unit) {
    names.append("  ").append(name);
    if (!unit.empty()) units.append("  ").append(unit);
    rules.append("  ").append(unit.empty() ? name.size() : unit.size(), '-');
  };
  if (style.priority) add("prio    ", "        ");
  for (const std::string_view name : {"wait time", "sch delay", " run time"}) add(name, "   (msec)");
  if (style.before_migration) add("pre-mig time", "   (msec)");
  if (style.state) add("state", "");
  out.print("{}\n{}\n{}\n", names, units, rules);
}

void TimehistPrinter::add_padded(std::string_view text, size_t width) {
  line_.append(text).append(width - std::min(width, text.size()), ' ');
}

void TimehistPrinter::add_time(uint64_t nanoseconds) {
  const std::string text = milliseconds_text(nanoseconds);
  line_.append(10 - std::min<size_t>(10, text.size()), ' ').append(text) += ' ';
}

void TimehistPrinter::start_line(uint64_t time, uint32_t cpu, char mark) {
  line_.clear();
  fmt::format_to(std::back_inserter(line_), FMT_COMPILE("{:>15} [{:04}] "), seconds_text(time), cpu);
  if (!style_.cpu_visual) return;
  const size_t start = line_.size();
  line_.append(style_.cpu_count + 3, ' ');
  if (cpu <= style_.cpu_count) line_[start + 1 + cpu] = mark;
}

void TimehistPrinter::switched(const SchedSwitch& event) {
  const std::optional<Stay> stay = history_.add_switch(event);
  if (!stay || !style_.rows) return;
  const bool is_idle = event.running.is_idle();
  start_line(stay->end, event.cpu, is_idle ? 'i' : 's');
  line_ += ' ';
  add_padded(is_idle ? "<idle>" : task_label(event.running), task_column_width);
  line_ += ' ';
  if (style_.priority) add_padded(fmt::format(" {}", event.priority), 10);
  for (const uint64_t time : {stay->wait, stay->delay, stay->run}) add_time(time);
  if (style_.before_migration) add_time(stay->before_migration);
  if (style_.state) line_.append(5, ' ').append({is_idle ? 'I' : event.state, ' '});
  if (style_.next) add_padded(fmt::format(" next: {}[{}]", printable(event.next_name), event.subject.tid), 31);
  if (style_.wakeups && !style_.next) line_.append(task_column_width + 2, ' ');
  if (!event.stack.empty()) line_.append("   ").append(switch_stack_text(event.stack, frames_));
  out_.line(line_);
}

void TimehistPrinter::woke(const SchedEvent& event) {
  if (!history_.add_wakeup(event) || !style_.rows || !style_.wakeups) return;
  start_line(event.time, event.cpu, ' ');
  line_ += ' ';
  add_padded(task_label(event.running), task_column_width + blank_times_width);
  out_.line(line_.append("awakened: ").append(task_label(event.subject)));
}

void TimehistPrinter::migrated(const SchedEvent& event, int32_t from, int32_t to) {
  if (!history_.add_migration(event) || !style_.rows || !style_.migrations) return;
  start_line(event.time, event.cpu, 'm');
  if (style_.cpu_visual) line_.insert(line_.size() - style_.cpu_count - 3, 1, ' ');  // As in perf.
  line_ += style_.cpu_visual ? "  " : " ";
  add_padded(task_label(event.running), task_column_width + blank_times_width);
  out_.print("{}migrated: {} cpu {} => {}\n", line_, task_label(event.subject), from, to);
}

bool MapPrinter::is_wanted(const SchedTask& task) const {
  return style_.names.empty() || std::ranges::any_of(style_.names, [&](const std::string& name) {
           return style_.partial_names ? task.name.find(name) != std::string::npos : task.name == name;
         });
}

void MapPrinter::show(const SchedEvent& event) {
  const SchedTask& next = event.subject;
  if (event.cpu >= codes_.size()) codes_.resize(event.cpu + 1);
  const bool is_new_column = codes_[event.cpu].empty();
  if (is_new_column && style_.compact) columns_.push_back(event.cpu);
  while (!style_.compact && columns_.size() < codes_.size()) columns_.push_back(columns_.size());

  const bool wanted = is_wanted(next);
  Legend& legend = legends_[next];
  if (legend.code.empty() && wanted && !next.is_idle()) {
    legend.code = {static_cast<char>('A' + codes_given_ % 26), static_cast<char>('0' + codes_given_ / 26 % 10)};
    ++codes_given_;
  }
  runs_marked_.resize(codes_.size());
  runs_marked_[event.cpu] = std::ranges::count(style_.marked_tasks, next.tid) > 0;
  codes_[event.cpu] = next.is_idle() ? ". " : wanted ? legend.code : "- ";
  if (!style_.cpus.empty() && !std::ranges::binary_search(style_.cpus, static_cast<int>(event.cpu))) return;
  if (!wanted && !is_wanted(event.running)) return;

  std::string remark;
  if (wanted && legend.told_name != next.name) {
    legend.told_name = next.name;
    remark = fmt::format("{} => {}:{}", codes_[event.cpu], next.name, next.tid);
  }
  if (is_new_column && style_.compact) remark += fmt::format(" (CPU {})", event.cpu);
  print_line(event, wanted ? std::string_view(codes_[event.cpu]) : "- ", remark);
}

void MapPrinter::print_line(const SchedEvent& event, std::string_view code, std::string_view remark) {
  line_ = "  ";
  for (const uint32_t cpu : columns_) {
    constexpr std::string_view blue = "\033[34m", on_red = "\033[41m", plain = "\033[m";
    if (cpu == event.cpu && std::ranges::binary_search(style_.marked_cpus, static_cast<int>(cpu))) {
      line_.append(on_red).append("*").append(plain);
    } else {
      line_ += cpu == event.cpu ? '*' : ' ';
    }
    if (runs_marked_[cpu]) line_ += blue;
    line_.append(cpu == event.cpu ? code : codes_[cpu].empty() ? std::string_view("  ") : codes_[cpu]) += ' ';
    if (runs_marked_[cpu]) line_ += plain;
  }
  fmt::format_to(std::back_inserter(line_), FMT_COMPILE("  {:>12} secs {}"), seconds_text(event.time), remark);
  out_.line(line_);
}

}  // namespace sonde::features
