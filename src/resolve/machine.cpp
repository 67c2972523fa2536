#include "resolve/machine.h"

#include <algorithm>

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include "base/text.h"
#include "runtimes/process_table.h"

namespace sonde::resolve {
namespace {

Mapping mapping_of(const perfdata::MmapRecord& mmap, const Dso* dso, uint64_t start_offset) {
  const uint64_t end = mmap.start + std::min(mmap.length, UINT64_MAX - mmap.start);
  return {RuntimeAddress{mmap.start},
          RuntimeAddress{end},
          FileOffset{start_offset},
          dso,
          mmap.protection,
          mmap.flags,
          mmap.inode};
}

bool is_fresh_code_memory(const perfdata::MmapRecord& mmap) {
  return !mmap.is_data && (is_anonymous_memory(mmap.path) || mmap.path.starts_with("/memfd:") ||
                           mmap.path.find("/libhugetlbfs.tmp.") != std::string_view::npos);
}

// Servers copy their own code into fresh memory at the same addresses, to get it onto huge pages. That looks much like
// new code in the place of an unloaded library, so a library is given the benefit only with further evidence.
bool holds_copied_code(const perfdata::MmapRecord& mmap, const Mapping& covered, const Dso* program) {
  if (covered.dso->kind() != Dso::Kind::file) return false;
  if (covered.dso->path().starts_with("/memfd:")) return false;

  constexpr uint64_t huge_page = 2 << 20;
  const bool is_on_huge_pages = (mmap.start | mmap.length) % huge_page == 0;
  const uint64_t end = is_on_huge_pages ? align_up(raw(covered.end), huge_page) : raw(covered.end);
  if (mmap.length > end - mmap.start) return false;
  // The offset of anonymous memory is the address where it was first mapped, so it shows a move by mremap.
  const bool was_moved_here = mmap.path == "//anon" && mmap.file_offset != 0 && mmap.file_offset != mmap.start;
  return covered.dso == program || was_moved_here || is_on_huge_pages;
}

// The entry in force at `moment`, or null. Narrows the thread's stretch of time to that entry's.
template <typename Entry>
const Entry* entry_at(const absl::flat_hash_map<int32_t, std::vector<Entry>>& histories, int32_t id, Moment moment,
                      Thread& thread) {
  const auto found = histories.find(id);
  if (found == histories.end()) return nullptr;
  const std::vector<Entry>& history = found->second;
  const auto next = std::ranges::upper_bound(history, moment, {}, &Entry::moment);
  if (next != history.end()) thread.end = std::min(thread.end, next->moment);
  if (next == history.begin()) return nullptr;
  thread.begin = std::max(thread.begin, std::prev(next)->moment);
  return &*std::prev(next);
}

uint32_t narrow_to_version(const AddressSpace& space, Moment moment, Thread& thread) {
  const AddressSpace::Version version = space.version_at(moment);
  thread.begin = std::max(thread.begin, version.begin);
  thread.end = std::min(thread.end, version.end);
  return version.id;
}

// Intel's CPUs from Ice Lake and Tremont on. `cpu_id` is as in "GenuineIntel,6,154,3".
bool has_adaptive_pebs(std::string_view cpu_id) {
  constexpr uint64_t ice_lake = 0x6a;
  constexpr uint64_t older_with_higher_numbers[] = {0x75, 0x7a, 0x85, 0x8e, 0x9e, 0xa5, 0xa6};
  if (take_until(cpu_id, ',') != "GenuineIntel") return false;
  const uint64_t family = parse_unsigned(take_until(cpu_id, ',')).value_or(0);
  const uint64_t model = parse_unsigned(take_until(cpu_id, ',')).value_or(0);
  return family > 15 || (family == 6 && model >= ice_lake && std::ranges::count(older_with_higher_numbers, model) == 0);
}

}  // namespace

void Machine::learn(const perfdata::Features& features, bool are_from_header) {
  dsos_.learn(features, are_from_header);
  if (const auto cpus = features.cpu_count()) cpu_count_ = std::clamp<uint32_t>(cpus->online, 1, INT32_MAX);
  const std::string name = features.text(perfdata::Feature::arch);
  if (!name.empty()) unwind_cpu_ = image::unwind_cpu_named(name);
  has_precise_registers_ |= has_adaptive_pebs(features.text(perfdata::Feature::cpu_id));
}

void Machine::follow_live(LiveSources sources) {
  dsos_.use_kept_files(sources.kept_file);
  if (sources.runtimes) {
    for (const auto& functions : sources.runtimes->images()) dsos_.add(functions);
  }
  live_sources_ = std::move(sources);
  live_jit_rules_.emplace();
}

void Machine::apply(const perfdata::Batch& batch, const perfdata::EventTable& events) {
  generated_code_.learn_clock(events);
  for (const perfdata::OrderedRecord& record : batch.side_band) {
    const perfdata::SampleLayout& layout = events.layout(record.event < events.size() ? record.event : 0);
    if (const auto decoded = perfdata::decode_side_band(record.record, layout)) apply(*decoded, record.order);
    if (record.record.type() != perfdata::RecordType::event_type) continue;
    if (const auto note = perfdata::decode_file_note(record.record)) dsos_.add(*note);
    if (const auto note = perfdata::decode_runtime_note(record.record)) dsos_.add(*note);
    if (const auto function = perfdata::decode_script_function(record.record)) dsos_.add(*function);
    // A live machine would keep the text for ever.
    if (const auto line = perfdata::decode_command_line(record.record); line && !live_jit_rules_)
      add(*line, record.order);
  }
  if (live_jit_rules_) live_jit_rules_->read_new_records();
}

void Machine::apply(const perfdata::SideBand& record, Moment moment) {
  std::visit(
      [&](const auto& decoded) {
        if constexpr (requires { add(decoded, moment); }) {
          add(decoded, moment);
          ++revision_;
        }
      },
      record);
}

void Machine::add(const perfdata::NamespacesRecord& spaces, Moment moment) {
  if (spaces.links.size() > spaces.cgroup_index)
    namespaces_[spaces.tid].push_back({moment, spaces.links[spaces.cgroup_index]});
}

perfdata::NamespacesRecord::Link Machine::cgroup_namespace(int32_t tid, Moment moment) const {
  Thread unused;
  const NamespaceChange* change = entry_at(namespaces_, tid, moment, unused);
  return change ? change->cgroup : perfdata::NamespacesRecord::Link{};
}

void Machine::read_new_names() {
  for (const int32_t pid : generated_code_.read_new_names()) {
    if (const auto found = processes_.find(pid); found != processes_.end()) {
      found->second.back().space->renumber(next_version_++);
      ++revision_;
    }
  }
}

Machine::Process& Machine::process(int32_t pid) {
  std::vector<Process>& history = processes_[pid];
  if (history.empty()) history.push_back({{}, make_space(nullptr, {})});
  return history.back();
}

AddressSpace* Machine::make_space(const AddressSpace* parent, Moment forked) {
  if (parent) ++spaces_[parent].users;
  auto space = std::make_unique<AddressSpace>(next_version_++, parent, forked);
  AddressSpace* made = space.get();
  spaces_[made].space = std::move(space);
  return made;
}

void Machine::release_space(const AddressSpace* space) {
  while (space) {
    const auto found = spaces_.find(space);
    --found->second.users;
    if (found->second.users > 0) return;
    space = space->parent();
    spaces_.erase(found);
  }
}

void Machine::forget_dead(Moment moment) {
  const auto is_past = [moment](const auto& change) { return change.first < moment; };
  const auto current = std::ranges::partition_point(running_, is_past);
  if (current != running_.begin()) running_.erase(running_.begin(), std::prev(current));
  running_.front().first = {};

  absl::flat_hash_set<int32_t> bereft;
  for (; !exits_.empty() && exits_.front().moment < moment; exits_.pop_front()) {
    const Exit& exit = exits_.front();
    bereft.insert(exit.pid);
    const auto found = threads_.find(exit.tid);
    if (found == threads_.end()) continue;
    // What follows the exit is of another thread with the same id.
    std::erase_if(found->second, [&](const ThreadChange& change) { return change.moment <= exit.moment; });
    if (!found->second.empty()) continue;
    threads_.erase(found);
    namespaces_.erase(exit.tid);
  }
  if (bereft.empty()) return;
  ++revision_;
  for (const auto& [tid, history] : threads_) {
    const int32_t pid = history.back().pid;
    if (!bereft.erase(pid) || !processes_.contains(pid)) continue;
    // The pid is in use, perhaps by a later process than the one that ended.
    for (auto& holders = processes_[pid]; holders.size() > 1 && holders[1].moment < moment;) {
      release_space(holders.front().space);
      holders.erase(holders.begin());
    }
  }
  for (const int32_t pid : bereft) forget_process(pid);
}

absl::flat_hash_set<int> Machine::forget_unused_files(absl::flat_hash_set<const Dso*> wanted) {
  for (const auto& [space, owned] : spaces_) space->list_dsos(wanted);
  generated_code_.keep_only([&](int32_t pid) { return processes_.contains(pid); }, wanted);
  return dsos_.keep_only(wanted);
}

void Machine::forget_process(int32_t pid) {
  commands_.erase(pid);
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return;
  for (const Process& holder : found->second) release_space(holder.space);
  processes_.erase(found);
}

Machine::ThreadChange Machine::latest(int32_t pid, int32_t tid) const {
  const auto found = threads_.find(tid);
  return found == threads_.end() ? ThreadChange{{}, pid, perfdata::no_task, nullptr} : found->second.back();
}

void Machine::change_thread(int32_t tid, ThreadChange change, Moment moment) {
  std::vector<ThreadChange>& history = threads_[tid];
  change.moment = history.empty() ? moment : std::max(moment, history.back().moment);
  history.push_back(change);
}

void Machine::add(const perfdata::MmapRecord& mmap, Moment moment) {
  if (mmap.cpu_mode == perfdata::CpuMode::guest_kernel) return;
  if (mmap.cpu_mode == perfdata::CpuMode::kernel) return add_kernel_mapping(mmap, moment);

  Process& owner = process(mmap.pid);
  const RuntimeAddress start{mmap.start};
  if (const Dso* script = dsos_.script_at(start)) {
    script_programs_.try_emplace(script, owner.program);
    return owner.space->add(mapping_of(mmap, script, mmap.file_offset), moment, next_version_++);
  }
  const Mapping* covered = is_fresh_code_memory(mmap) ? owner.space->find(start, end_of_time) : nullptr;
  if (covered && holds_copied_code(mmap, *covered, owner.program)) {
    const bool is_of_earlier_program = covered == owner.space->find(start, owner.executed);
    if (!is_of_earlier_program) return;
  }

  const Dso* dso = dsos_.for_user_mapping(mmap);
  generated_code_.note_mapping(mmap, *dso, moment.time);
  if (live_jit_rules_) live_jit_rules_->note_mapping(mmap);
  if (!owner.program && dso->kind() == Dso::Kind::file) owner.program = dso;
  const uint64_t offset = dso->kind() != Dso::Kind::file ? mmap.start : mmap.path == "[vdso]" ? 0 : mmap.file_offset;
  owner.space->add(mapping_of(mmap, dso, offset), moment, next_version_++);
}

void Machine::add_kernel_mapping(const perfdata::MmapRecord& mmap, Moment moment) {
  const Dso* dso = dsos_.for_kernel_mapping(mmap);
  if (!dso) return;
  const bool is_core = dso->kind() == Dso::Kind::kernel;
  Mapping mapping = mapping_of(mmap, dso, is_core ? mmap.start : 0);
  // A recorder that was not allowed to see kernel addresses wrote zeros.
  if (is_core && mmap.start == 0 && mmap.length == 0) mapping.end = RuntimeAddress{UINT64_MAX};
  kernel_.add(mapping, moment, next_version_++);
}

// The maps stay after an exec, since samples inside execve still have the old program's stack.
void Machine::add(const perfdata::CommRecord& comm, Moment moment) {
  ThreadChange change = latest(comm.pid, comm.tid);
  change.pid = comm.pid;
  change.name = names_.intern(comm.name);
  change_thread(comm.tid, change, moment);
  if (!comm.is_exec) return;
  process(comm.pid).program = nullptr;
  process(comm.pid).executed = moment;
  change_command(comm.pid, nullptr, moment);
}

void Machine::add(const perfdata::CommandLineRecord& line, Moment moment) {
  std::string text(line.words);
  if (!text.ends_with('\0') && text.size() >= perfdata::CommandLineRecord::max_bytes) text += "...";
  text.erase(text.find_last_not_of('\0') + 1);  // A program that sets its title leaves many.
  std::ranges::replace(text, '\0', ' ');
  if (!text.empty()) change_command(line.pid, names_.intern(text), moment);
}

void Machine::change_command(int32_t pid, const std::string* text, Moment moment) {
  if (!text && !commands_.contains(pid)) return;
  std::vector<CommandChange>& history = commands_[pid];
  history.push_back({history.empty() ? moment : std::max(moment, history.back().moment), text});
}

const std::string* Machine::command_line(int32_t pid, Moment moment) const {
  Thread stretch;
  const CommandChange* change = entry_at(commands_, pid, moment, stretch);
  return change ? change->text : nullptr;
}

// A thread is still sampled for a while after its EXIT, so only a fork that takes its id again ends it.
void Machine::add(const perfdata::TaskRecord& task, Moment moment) {
  dsos_.add(task);
  generated_code_.note_task(task, moment.time);
  if (task.is_exit && task.pid == task.tid && live_jit_rules_) live_jit_rules_->note_exit(task.pid);
  if (task.is_exit) exits_.push_back({moment, task.pid, task.tid});
  if (task.is_exit) return change_running(-1, moment);  // It is not switched out.
  const ThreadChange parent = latest(task.parent_pid, task.parent_tid);
  const std::string* name = task.parent_tid == 0 ? name_or_number(parent.name, 0) : parent.name;
  change_thread(task.tid, {{}, task.pid, task.parent_tid, parent.pid == task.parent_pid ? name : nullptr}, moment);
  if (task.pid != task.tid || task.pid == task.parent_pid) return;

  Process child = task.already_ran ? Process{} : process(task.parent_pid);
  std::vector<Process>& history = processes_[task.pid];
  child.moment = history.empty() ? moment : std::max(moment, history.back().moment);
  child.space = make_space(child.space, moment);
  history.push_back(child);
  change_command(task.pid, task.already_ran ? nullptr : command_line(task.parent_pid, moment), moment);
}

void Machine::add(const perfdata::KsymbolRecord& symbol, Moment moment) {
  const RuntimeAddress start{symbol.address};
  const Mapping* present = kernel_.find(start, end_of_time);
  if (symbol.is_removal && (!present || present->dso->kind() != Dso::Kind::kernel_symbol)) return;
  const Dso* dso = symbol.is_removal ? nullptr : dsos_.for_kernel_symbol(symbol);
  kernel_.add({start, start + symbol.length, FileOffset{0}, dso}, moment, next_version_++);
}

void Machine::add(const perfdata::CgroupRecord& cgroup, Moment) { cgroups_[cgroup.id] = names_.intern(cgroup.path); }

void Machine::add(const perfdata::SwitchRecord& change, Moment moment) {
  change_running(change.is_out ? -1 : 1, moment);
}

void Machine::change_running(int change, Moment moment) {
  running_.emplace_back(std::max(moment, running_.back().first), running_.back().second + change);
}

uint32_t Machine::parallelism_at(Moment moment) const {
  const auto next = std::ranges::upper_bound(running_, moment, {}, &std::pair<Moment, int32_t>::first);
  return std::clamp<int32_t>(std::prev(next)->second, 1, cpu_count_);
}

const std::string* Machine::name_or_number(const std::string* name, int32_t tid) const {
  return name ? name : names_.intern(tid == 0 ? "swapper" : fmt::format(":{}", tid));
}

Thread Machine::thread_at(int32_t pid, int32_t tid, Moment moment) const {
  Thread thread{.pid = pid, .tid = tid, .end = end_of_time};
  if (const ThreadChange* state = entry_at(threads_, tid, moment, thread)) thread.name = state->name;
  thread.is_named = thread.name || tid == 0;
  thread.name = name_or_number(thread.name, tid);
  if (const Process* owner = entry_at(processes_, pid, moment, thread)) {
    thread.space = owner->space;
    thread.space_version = narrow_to_version(*owner->space, moment, thread);
  }
  thread.kernel_version = narrow_to_version(kernel_, moment, thread);
  return thread;
}

std::optional<image::MappedCode> Machine::generated_rules(int32_t pid, const Mapping* mapping, RuntimeAddress address,
                                                          uint64_t time) const {
  if (live_jit_rules_) return live_jit_rules_->find(pid, address);
  const auto place = generated_code_.find(pid, mapping, address, time);
  return place ? std::optional(recorded_jit_rules_.find(*place)) : std::nullopt;
}

const Dso* Machine::program_that_ran(const Dso& script) const {
  const auto found = script_programs_.find(&script);
  return found == script_programs_.end() ? nullptr : found->second;
}

const std::string* Machine::first_name(int32_t tid) const {
  if (const auto found = threads_.find(tid); found != threads_.end()) {
    for (const ThreadChange& change : found->second) {
      if (change.name) return change.name;
    }
  }
  return name_or_number(nullptr, tid);
}

const std::string* Machine::last_name(int32_t tid) const { return name_or_number(latest(0, tid).name, tid); }

std::vector<Task> Machine::tasks() const {
  std::vector<Task> tasks;
  for (const auto& [tid, history] : threads_) {
    const ThreadChange& last = history.back();
    const auto owner = processes_.find(last.pid);
    tasks.push_back({last.pid, tid, last.parent_tid, name_or_number(last.name, tid),
                     owner == processes_.end() ? nullptr : owner->second.back().space});
  }
  std::ranges::sort(tasks, {}, &Task::tid);
  return tasks;
}

const std::string* Machine::cgroup_path(uint64_t id) const {
  const auto found = cgroups_.find(id);
  return found == cgroups_.end() ? nullptr : found->second;
}

}  // namespace sonde::resolve
