#include "features/lock/lock_waits.h"

#include <fmt/format.h>

#include "base/tables/run_interner.h"
#include "base/text.h"
#include "profile/namespace_ids.h"
#include "profile/ordered_pass.h"
#include "tracepoints/formats.h"

namespace sonde::features {
namespace {

namespace lock_flag {
enum : uint32_t { spin = 1, read = 2, write = 4, real_time = 8, per_cpu = 16, mutex = 32 };
}

struct LockType {
  uint32_t flags;
  std::string_view name, alias;
};

constexpr LockType lock_types[] = {
    {0, "semaphore"},
    {lock_flag::spin, "spinlock"},
    {lock_flag::spin | lock_flag::read, "rwlock:R", "rwlock"},
    {lock_flag::spin | lock_flag::write, "rwlock:W", "rwlock"},
    {lock_flag::read, "rwsem:R", "rwsem"},
    {lock_flag::write, "rwsem:W", "rwsem"},
    {lock_flag::real_time, "rt-mutex"},
    {lock_flag::real_time | lock_flag::read, "rwlock-rt:R", "rwlock-rt"},
    {lock_flag::real_time | lock_flag::write, "rwlock-rt:W", "rwlock-rt"},
    {lock_flag::per_cpu | lock_flag::read, "pcpu-sem:R", "pcpu-sem"},
    {lock_flag::per_cpu | lock_flag::write, "pcpu-sem:W", "pcpu-sem"},
    {lock_flag::per_cpu | lock_flag::read, "pcpu-sem:R", "percpu-rwsem"},
    {lock_flag::per_cpu | lock_flag::write, "pcpu-sem:W", "percpu-rwsem"},
    {lock_flag::mutex, "mutex"},
    {lock_flag::mutex | lock_flag::spin, "mutex", "mutex-spin"},
};

// The kernel keeps its locking code in two sections, each between two symbols.
class LockingCode {
 public:
  explicit LockingCode(const resolve::FrameTable& frames) : frames_(frames) {}

  bool holds(resolve::FrameId frame) {
    const resolve::Dso* dso = frames_[frame].dso;
    const resolve::Function* function =
        dso && dso->kind() == resolve::Dso::Kind::kernel ? frames_.function(frame) : nullptr;
    if (!function) return false;
    if (!std::exchange(has_looked_, true)) find_bounds(*dso->image());
    const LinkAddress start = function->identity().address;
    return (bounds_[0] <= start && start < bounds_[1]) || (bounds_[2] <= start && start < bounds_[3]) ||
           function->identity().stored_name.find("_contention_begin") != std::string_view::npos;
  }

 private:
  void find_bounds(const image::Image& kernel) {
    constexpr std::string_view names[] = {"__sched_text_start", "__sched_text_end", "__lock_text_start",
                                          "__lock_text_end"};
    for (const image::Symbol& symbol : kernel.symbols()) {
      if (const auto* found = std::ranges::find(names, symbol.name); found != std::end(names))
        bounds_[found - names] = symbol.start;
    }
    for (const size_t start : {0, 2}) {
      if (raw(bounds_[start]) == 0) bounds_[start + 1] = {};
    }
  }

  const resolve::FrameTable& frames_;
  std::array<LinkAddress, 4> bounds_{};
  bool has_looked_ = false;
};

class LockWaitFinder {
 public:
  struct Layout {
    const tracepoints::Field* address = nullptr;  // Null for another event.
    const tracepoints::Field* flags = nullptr;    // Null for an end.
    std::optional<tracepoints::Field> task;
    const tracepoints::Field* woken = nullptr;  // Of sched_waking.
  };

  LockWaitFinder(resolve::Recording& recording, const LockQuery& query, std::vector<Layout> layouts)
      : recording_(recording), query_(query), layouts_(std::move(layouts)) {}

  Result<LockWaits> find() {
    const auto visit = [&](const perfdata::OrderedRecord& record, resolve::Worker& worker) {
      // The next end may then be that of another wait.
      if (record.record.type() == perfdata::RecordType::lost) forget_waits();
      worker.decoder.for_each_sample(record, [&](uint32_t event, const perfdata::Sample& sample) {
        const Layout& layout = layouts_[event];
        // The lock's address, or the thread that is woken.
        const tracepoints::Field* field = layout.woken ? layout.woken : layout.address;
        const auto subject = field ? field->number(sample.raw) : std::nullopt;
        if (!subject) return;
        // A sample has no id for a thread that is exiting, or is outside the recorder's pid namespace.
        const auto machine_id = layout.task ? layout.task->number(sample.raw) : std::nullopt;
        const int32_t tid = machine_id ? static_cast<int32_t>(*machine_id) : sample.tid;
        ids_.learn(tid, sample.tid, sample.time);
        if (layout.woken) return note_waking(static_cast<int32_t>(*subject), sample, tid);
        if (layout.flags) wakers_.erase(tid);
        // Each CPU has an idle thread, and all have the id 0.
        const Waiter waiter{tid == 0 ? ~int64_t{sample.cpu} - 1 : tid, *subject};
        if (!layout.flags) return end(waiter, sample.time);
        // A mutex begins twice, spinning and then sleeping. It is one wait.
        if (const auto [place, is_new] = waiting_.try_emplace(waiter); is_new) {
          worker.resolver.enter(sample.pid, sample.tid, record.order);
          place->second = {sample.time, begin(event, sample, ids_.own_id(tid, sample.time).value_or(-(tid & INT32_MAX)),
                                              *subject, worker.resolver)};
        }
      });
    };
    SONDE_TRY(profile::visit_in_order(recording_, visit, [] { return true; }));
    forget_waits();
    for (LockRow& row : found_.rows) {
      if (row.shortest == UINT64_MAX) row.shortest = 0;
      if (query_.by == LockQuery::By::thread && row.name.empty())
        row.name = static_cast<int32_t>(row.id) < 0
                       ? "[outside]"
                       : printable(*recording_.machine().last_name(static_cast<int32_t>(row.id)));
    }
    return std::move(found_);
  }

 private:
  using Waiter = std::pair<int64_t, uint64_t>;
  struct Wait {
    uint64_t start = 0;
    std::optional<uint32_t> row;  // Empty if it is filtered out.
  };

  void forget_waits() {
    for (const auto& [waiter, wait] : std::exchange(waiting_, {})) found_.unfinished += wait.row.has_value();
  }

  void note_waking(int32_t woken, const perfdata::Sample& sample, int32_t waker) {
    constexpr size_t common_flags = 2;
    constexpr uint8_t in_interrupt = 0x58;  // Then it is a timeout or a signal.
    if (sample.raw.size() > common_flags && !(load<uint8_t>(&sample.raw[common_flags]) & in_interrupt))
      wakers_[woken] = waker;
  }

  LockRow& owners_row(int32_t waiter, uint64_t time) {
    const auto waker = wakers_.extract(waiter);
    const int32_t owner = waker ? ids_.own_id(waker.mapped(), time).value_or(-(waker.mapped() & INT32_MAX)) : -1;
    key_ = {static_cast<uint64_t>(owner)};
    const uint32_t index = keys_.intern(key_);
    if (index == found_.rows.size()) found_.rows.push_back({.name = waker ? "" : "Unknown", .id = key_.front()});
    ++found_.rows[index].count;
    return found_.rows[index];
  }

  void end(const Waiter& waiter, uint64_t time) {
    const auto wait = waiting_.extract(waiter);
    if (!wait || !wait.mapped().row) return;
    LockRow& row =
        query_.blames_owners ? owners_row(static_cast<int32_t>(waiter.first), time) : found_.rows[*wait.mapped().row];
    const uint64_t length = time - std::min(time, wait.mapped().start);
    row.total += length;
    row.longest = std::max(row.longest, length);
    row.shortest = std::min(row.shortest, length);
  }

  std::optional<uint32_t> begin(uint32_t event, const perfdata::Sample& sample, int32_t tid, uint64_t address,
                                resolve::Resolver& resolver) {
    const auto type = static_cast<uint32_t>(layouts_[event].flags->number(sample.raw).value_or(0));
    const auto passes = [](const auto& list, auto value) {
      return list.empty() || std::ranges::count(list, value) > 0;
    };
    if (!passes(query_.types, type) || !passes(query_.cpus, static_cast<int>(sample.cpu)) ||
        !passes(query_.pids, sample.pid) || !passes(query_.tids, tid) || !is_wanted_lock(address, resolver) ||
        !is_wanted_cgroup(sample.cgroup))
      return std::nullopt;
    resolve::Stack stack;
    if (query_.by == LockQuery::By::caller || !query_.functions.empty())
      stack = resolver.stack(sample, recording_.metadata().events[event].attr, query_.max_stack);
    while (query_.kernel_only && !stack.frames.empty() &&
           recording_.frames()[stack.frames.back()].mode != perfdata::CpuMode::kernel)
      stack.frames = stack.frames.first(stack.frames.size() - 1);
    if (!is_wanted_stack(stack.frames)) return std::nullopt;

    if (query_.blames_owners) return 0;  // Its row is known only at its end.

    key_.clear();
    if (query_.by == LockQuery::By::caller) {
      for (size_t i = query_.skipped_frames; i < stack.frames.size(); ++i) {
        // Some chains end in a 0, which is no frame.
        if (raw(stack.addresses[i]) != 0 && !locking_.holds(stack.frames[i]))
          key_.push_back(static_cast<uint64_t>(stack.frames[i]));
      }
    } else {
      key_.push_back(query_.by == LockQuery::By::thread   ? tid
                     : query_.by == LockQuery::By::cgroup ? sample.cgroup
                                                          : address);
    }
    const uint32_t index = keys_.intern(key_);
    if (index == found_.rows.size()) {
      LockRow& row = found_.rows.emplace_back(LockRow{.type = type});
      if (query_.by == LockQuery::By::caller) {
        describe_caller(stack.frames, row);
      } else {
        row.id = key_.front();
      }
      if (query_.by == LockQuery::By::address) row.name = symbol_of_lock(address, resolver);
      if (query_.by == LockQuery::By::cgroup) row.name = printable(cgroup_path(sample.cgroup));
    }
    ++found_.rows[index].count;
    return index;
  }

  std::string_view name_of(resolve::FrameId frame) const {
    const resolve::Function* function = recording_.frames().function(frame);
    return function && function->has_name() ? std::string_view(function->name()) : std::string_view();
  }

  std::string_view symbol_of_lock(uint64_t address, resolve::Resolver& resolver) const {
    return name_of(resolver.frame_at(RuntimeAddress{address}, perfdata::CpuMode::kernel));
  }

  bool is_wanted_lock(uint64_t address, resolve::Resolver& resolver) const {
    return query_.locks.empty() || std::ranges::any_of(query_.locks, [&](const std::string& lock) {
             return parse_hex(lock) == address || lock == symbol_of_lock(address, resolver);
           });
  }

  std::string_view cgroup_path(uint64_t id) const {
    const std::string* path = recording_.machine().cgroup_path(id);
    return path ? std::string_view(*path) : "unknown";
  }

  bool is_wanted_cgroup(uint64_t id) const {
    return query_.cgroups.empty() || std::ranges::any_of(query_.cgroups, [&](const std::string& wanted) {
             return split_list(wanted, '/') == split_list(cgroup_path(id), '/');
           });
  }

  bool is_wanted_stack(std::span<const resolve::FrameId> stack) const {
    return query_.functions.empty() || std::ranges::any_of(query_.functions, [&](const std::string& part) {
             return std::ranges::any_of(
                 stack, [&](resolve::FrameId frame) { return name_of(frame).find(part) != std::string_view::npos; });
           });
  }

  void describe_caller(std::span<const resolve::FrameId> stack, LockRow& row) {
    const resolve::FrameTable& frames = recording_.frames();
    for (size_t i = 0; i < stack.size(); ++i) {
      const resolve::FrameKey& frame = frames[stack[i]];
      if (frame.dso && frame.dso->problem() && frame.dso->kind() == resolve::Dso::Kind::kernel)
        found_.kernel_problem = frame.dso->problem();
      const std::string_view name = name_of(stack[i]);
      if (name.empty() || locking_.holds(stack[i]) || i < query_.skipped_frames) continue;
      const uint64_t offset = frame.offset - frames.function(stack[i])->identity().offset;
      row.stack.push_back(offset ? fmt::format("{}+{:#x}", name, offset) : std::string(name));
    }
    row.name = row.stack.empty() ? "Unknown" : row.stack.front();
  }

  resolve::Recording& recording_;
  const LockQuery& query_;
  std::vector<Layout> layouts_;  // By event.
  LockingCode locking_{recording_.frames()};
  profile::NamespaceIds ids_;
  absl::flat_hash_map<Waiter, Wait> waiting_;
  absl::flat_hash_map<int32_t, int32_t> wakers_;  // By the thread that was woken.
  RunInterner<uint64_t> keys_;                    // Their ids are those of the rows.
  std::vector<uint64_t> key_;
  LockWaits found_;
};

}  // namespace

std::string_view lock_type_name(uint32_t flags) {
  const auto* found = std::ranges::find(lock_types, flags, &LockType::flags);
  return found == std::end(lock_types) ? "unknown" : found->name;
}

std::vector<uint32_t> lock_types_named(std::string_view name) {
  std::vector<uint32_t> flags;
  for (const LockType& type : lock_types) {
    if (equals_ignoring_case(name, type.name) || equals_ignoring_case(name, type.alias)) flags.push_back(type.flags);
  }
  return flags;
}

Result<LockWaits> find_lock_waits(resolve::Recording& recording, const LockQuery& query, Notes& notes) {
  const perfdata::Metadata& metadata = recording.metadata();
  const tracepoints::Formats formats(metadata.features.bytes(perfdata::Feature::tracing_data), notes);
  const std::string what = "cannot find waits for locks in " + printable(metadata.path);
  const std::string remedy = "record with 'sonde lock record'";
  std::vector<LockWaitFinder::Layout> layouts;
  bool has_begin = false, has_end = false;
  for (const perfdata::Event& event : metadata.events.all()) {
    LockWaitFinder::Layout& layout = layouts.emplace_back();
    const auto* tracepoint =
        event.attr.type == perfdata::event_type::tracepoint ? formats.find(event.attr.config) : nullptr;
    if (!tracepoint || !event.attr.samples(perfdata::sample_field::raw)) continue;
    if (tracepoint->name == "sched:sched_waking" && query.blames_owners) {
      layout = {.task = tracepoint->task, .woken = tracepoint->field("pid")};
    } else if (tracepoint->name == "lock:contention_end") {
      layout = {tracepoint->field("lock_addr"), nullptr, tracepoint->task};
      has_end = layout.address;
    } else if (tracepoint->name == "lock:contention_begin") {
      layout = {tracepoint->field("lock_addr"), tracepoint->field("flags"), tracepoint->task};
      has_begin = layout.address && layout.flags;
      const bool needs_cgroups = query.by == LockQuery::By::cgroup || !query.cgroups.empty();
      if (needs_cgroups && !event.attr.samples(perfdata::sample_field::cgroup))
        return fail(what, "it does not say which cgroups they are in", "use -b, or " + remedy + " and --all-cgroups");
      const bool needs_stacks = query.by == LockQuery::By::caller || !query.functions.empty();
      if (needs_stacks && !event.attr.samples(perfdata::sample_field::callchain))
        return fail(what, "it has no stacks to find their callers in", "use -t or -l, or " + remedy);
    }
  }
  if (!has_begin || !has_end) return fail(what, "it lacks lock:contention_begin or lock:contention_end", remedy);
  if (query.blames_owners && std::ranges::none_of(layouts, &LockWaitFinder::Layout::woken))
    return fail(what, "it does not say who ended them", "use -b, or " + remedy + " and -e sched:sched_waking");
  return LockWaitFinder(recording, query, std::move(layouts)).find();
}

}  // namespace sonde::features
