#include "capture/files/side_band_snapshot.h"

#include "base/byte_writer.h"
#include "capture/bpf/bpf_stage.h"
#include "image/range_map.h"
#include "perfdata/extension_record.h"
#include "stream/record_sink.h"

namespace sonde::capture {
namespace {

// A thread is still sampled for a while after its EXIT.
constexpr uint64_t sampled_after_exit_ns = 200'000'000;

bool names_a_file(std::string_view path) {
  return path.starts_with('/') && !path.starts_with("//") && !path.ends_with(" (deleted)");
}

}  // namespace

void SideBandSnapshot::apply(ByteSpan records) {
  std::optional<perfdata::Record> last;
  perfdata::for_each_record(records, [&](perfdata::Record record) {
    if (record.type() != perfdata::RecordType::sample) apply(record);
    last = record;
  });
  if (last) forget_exited_before(std::max(events_.time_of(*last), sampled_after_exit_ns) - sampled_after_exit_ns);
}

void SideBandSnapshot::apply(perfdata::Record record) {
  if (record.type() == perfdata::RecordType::bpf_event) return add_bpf_event(record);
  if (const auto line = perfdata::decode_command_line(record)) processes_[line->pid].command_line = line->words;
  const auto decoded = perfdata::decode_side_band(record, events_.layout(0));
  if (!decoded) return;
  std::visit(
      [this](const auto& side_band) {
        if constexpr (requires { add(side_band); }) add(side_band);
      },
      *decoded);
}

void SideBandSnapshot::add(const perfdata::MmapRecord& mmap) {
  Maps* maps = &kernel_maps_;
  if (mmap.cpu_mode != perfdata::CpuMode::kernel) {
    std::shared_ptr<Maps>& own = processes_[mmap.pid].maps;
    if (own.use_count() != 1) own = own ? std::make_shared<Maps>(*own) : std::make_shared<Maps>();
    maps = own.get();
  }
  maps->by_age.emplace_back(Map{mmap, std::string(mmap.path)}).record.path = {};
  constexpr size_t spare_maps = 16;
  if (maps->by_age.size() > 2 * maps->uncovered + spare_maps) maps->drop_covered();
}

// A file's mapping stays under fresh memory, which may hold a copy of its code.
void SideBandSnapshot::Maps::drop_covered() {
  std::vector<image::NumberedRange> all, of_files;
  std::vector<bool> shows;
  for (const Map& map : by_age) {
    const LinkAddress start{map.record.start};
    const uint64_t length = std::min(map.record.length, UINT64_MAX - map.record.start);
    all.push_back({start, start + length, static_cast<uint32_t>(all.size())});
    if (names_a_file(map.path)) of_files.push_back(all.back());
    shows.push_back(length == 0);  // The kernel's, if its addresses are hidden.
  }
  for (auto* ranges : {&all, &of_files}) {
    for (const image::NumberedRange& piece : image::RangeMap(std::move(*ranges)).pieces()) shows[piece.number] = true;
  }
  std::vector<Map> kept;
  for (size_t index = 0; index < by_age.size(); ++index) {
    if (shows[index]) kept.push_back(std::move(by_age[index]));
  }
  by_age = std::move(kept);
  uncovered = by_age.size();
}

void SideBandSnapshot::add(const perfdata::CommRecord& comm) {
  Process& process = processes_[comm.pid];
  Thread& thread = process.threads[comm.tid];
  thread.name = comm.name;
  if (!comm.is_exec) return;
  thread.has_exited = false;
  process.maps.reset();
  process.command_line.clear();
}

void SideBandSnapshot::add(const perfdata::TaskRecord& task) {
  if (task.is_exit) {
    processes_[task.pid].threads[task.tid].has_exited = true;
    exits_.push_back({task.time, task.pid, task.tid});
    return;
  }
  Process child{.parent_pid = task.parent_pid};
  Thread thread;
  if (const auto parent = processes_.find(task.parent_pid); parent != processes_.end() && !task.already_ran) {
    child.command_line = parent->second.command_line;
    child.maps = parent->second.maps;
    const auto creator = parent->second.threads.find(task.parent_tid);
    if (creator != parent->second.threads.end()) thread.name = creator->second.name;
  }
  if (task.pid == task.tid) processes_[task.pid] = std::move(child);
  processes_[task.pid].threads[task.tid] = std::move(thread);
}

void SideBandSnapshot::add(const perfdata::NamespacesRecord& namespaces) {
  const auto process = processes_.find(namespaces.pid);
  if (process == processes_.end() || !process->second.threads.contains(namespaces.tid)) return;
  Bytes& kept = process->second.threads[namespaces.tid].namespaces;
  kept.clear();
  append(namespaces, kept);
}

void SideBandSnapshot::add(const perfdata::KsymbolRecord& symbol) {
  kernel_symbols_.erase(symbol.address);
  if (!symbol.is_removal) append(symbol, kernel_symbols_[symbol.address]);
}

void SideBandSnapshot::add(const perfdata::CgroupRecord& cgroup) {
  cgroups_.erase(cgroup.id);
  append(cgroup, cgroups_[cgroup.id]);
}

void SideBandSnapshot::add_bpf_event(perfdata::Record record) {
  if (record.body().size() < sizeof(BpfEventBody)) return;
  const auto event = load<BpfEventBody>(record.body().data());
  bpf_programs_.erase(event.id);
  if (event.type != BpfEventBody::load) return;
  Bytes body;
  ByteWriter(body).write<BpfEventBody>(event);
  events_.layout(0).encode_trailer(stream::timeless_origin, body);
  perfdata::encode_record(record.type(), record.misc(), body, bpf_programs_[event.id]);
}

void SideBandSnapshot::forget_exited_before(uint64_t time) {
  for (; !exits_.empty() && exits_.front().time < time; exits_.pop_front()) {
    const auto process = processes_.find(exits_.front().pid);
    if (process == processes_.end()) continue;
    std::map<int32_t, Thread>& threads = process->second.threads;
    const auto thread = threads.find(exits_.front().tid);
    // Readers name a process after its first thread, so that one stays as long as any.
    if (thread != threads.end() && thread->second.has_exited && thread->first != process->first) threads.erase(thread);
    if (threads.empty() || (threads.size() == 1 && threads.begin()->second.has_exited)) processes_.erase(process);
  }
}

Bytes SideBandSnapshot::replay() const {
  Bytes out;
  replay_maps(kernel_maps_, std::nullopt, out);
  for (const auto* ready : {&kernel_symbols_, &bpf_programs_, &cgroups_}) {
    for (const auto& [key, record] : *ready) ByteWriter(out).append(record);
  }
  for (const auto& [pid, process] : processes_) replay_process(pid, process, out);
  return out;
}

void SideBandSnapshot::replay_maps(Maps maps, std::optional<int32_t> pid, Bytes& out) const {
  maps.drop_covered();
  for (const Map& map : maps.by_age) {
    perfdata::MmapRecord record = map.record;
    record.path = map.path;
    if (pid) record.pid = record.tid = *pid;
    append(record, out);
  }
}

void SideBandSnapshot::replay_process(int32_t pid, const Process& process, Bytes& out) const {
  const auto replay_thread = [&](int32_t tid, int32_t parent) {
    append(perfdata::TaskRecord{false, pid, parent, tid, parent, 0, true}, out);
    const auto thread = process.threads.find(tid);
    if (thread == process.threads.end()) return;
    if (!thread->second.name.empty()) append(perfdata::CommRecord{pid, tid, thread->second.name}, out);
    ByteWriter(out).append(thread->second.namespaces);
  };
  replay_thread(pid, process.parent_pid);
  if (!process.command_line.empty())
    perfdata::encode_command_line({pid, process.command_line}, stream::timeless_origin, events_.layout(0), out);
  if (process.maps) replay_maps(*process.maps, pid, out);
  for (const auto& [tid, thread] : process.threads) {
    if (tid != pid) replay_thread(tid, pid);
  }
}

void SideBandSnapshot::append(const perfdata::SideBand& record, Bytes& out) const {
  perfdata::encode_side_band(record, stream::timeless_origin, events_.layout(0), out);
}

}  // namespace sonde::capture
