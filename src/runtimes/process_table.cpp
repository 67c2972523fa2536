#include "runtimes/process_table.h"

#include <elf.h>
#include <unistd.h>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::runtimes {
namespace {

// A kind's place here is its slot. Recordings say which language a slot has, so the order can change.
constexpr const RuntimeKind* all_kinds[] = {
#define RUNTIME(name) &name##_runtime,
#include "runtimes/runtimes.inc"
#undef RUNTIME
};
static_assert(std::size(all_kinds) <= image::script_slot_count);

// Other libraries are many, and some have megabytes of names.
bool may_hold_runtime(const image::ElfFile& file, std::string_view name) {
  const auto is_named_so = [name](const RuntimeKind* kind) {
    return !kind->library.empty() && name.starts_with(kind->library);
  };
  return std::ranges::any_of(all_kinds, is_named_so) || file.type() == ET_EXEC ||
         std::ranges::count(file.segments(), PT_INTERP, &image::Segment::type) != 0;
}

// The mapping may start some way before its segment, on the page's boundary.
std::optional<uint64_t> load_bias_of(const image::ElfFile& file, uint64_t start, FileOffset offset) {
  for (const image::Segment& segment : file.segments()) {
    if (segment.type == PT_LOAD && (segment.flags & PF_X) != 0 && offset < segment.offset + segment.file_size)
      return start + (segment.offset - offset) - raw(segment.address);
  }
  return std::nullopt;
}

bool maps_start_of_code(const image::ElfFile& file, FileOffset offset) {
  return std::ranges::any_of(file.segments(), [offset](const image::Segment& segment) {
    return segment.type == PT_LOAD && (segment.flags & PF_X) != 0 && offset <= segment.offset;
  });
}

}  // namespace

std::span<const RuntimeKind* const> runtime_kinds() { return all_kinds; }

RecognizedBinary recognize_binary(int fd, const std::string& path) {
  auto file = image::ElfFile::from_descriptor(fd, path);
  if (!file || !(*file)->is_64_bit() || !may_hold_runtime(**file, base_name(path))) return {};
  const image::ElfSymbols symbols(**file, (*file)->section_of_type(SHT_DYNSYM));
  for (size_t index = 0; index < symbols.size(); ++index) {
    const image::ElfSymbol symbol = symbols[index];
    const auto* const kind = std::ranges::find(all_kinds, symbol.name, &RuntimeKind::symbol);
    if (symbol.section && kind != std::end(all_kinds))
      return {*kind, std::make_shared<RuntimeBinary>(*std::move(file))};
  }
  return {};
}

ProcessTable::ProcessTable(FollowedProcess::OpenMemory open_memory) : open_memory_(std::move(open_memory)) {
  for (const RuntimeKind* kind : all_kinds)
    images_.push_back(std::make_shared<image::ScriptImage>(kind->language, images_.size(), BuildId::random()));
  complain_ = [this](const RuntimeKind& kind, const Error& error) {
    constexpr size_t max_complaints = 32;
    const Error complaint{fmt::format("{} has only native frames", kind.title),
                          printable(error.what.empty() ? error.why : error.summary()), error.remedy};
    const std::lock_guard lock(mutex_);
    if (complained_of_.size() < max_complaints && complained_of_.insert(complaint.summary()).second)
      complaints_.push_back(complaint);
  };
}

std::vector<Error> ProcessTable::take_complaints() {
  const std::lock_guard lock(mutex_);
  return std::exchange(complaints_, {});
}

ProcessTable::Process ProcessTable::follow(int32_t pid, std::shared_ptr<const LoadedRuntime> loaded) const {
  return std::make_shared<FollowedProcess>(pid, std::move(loaded), open_memory_, complain_);
}

const ProcessTable::Change* ProcessTable::change_at(int32_t pid, uint64_t time) const {
  const auto found = changes_.find(pid);
  if (found == changes_.end()) return nullptr;
  const auto later = std::ranges::upper_bound(found->second, time, {}, &Change::time);
  return later == found->second.begin() ? nullptr : &later[-1];
}

void ProcessTable::add(int32_t pid, Change change) {
  constexpr size_t max_changes = 16;  // Samples are a few rounds behind at most.
  std::vector<Change>& changes = changes_[pid];
  changes.insert(std::ranges::upper_bound(changes, change.time, {}, &Change::time), std::move(change));
  if (changes.size() > max_changes) changes.erase(changes.begin());
}

ProcessTable::Process ProcessTable::note_mapping(int32_t pid, uint64_t time, const RecognizedBinary& file,
                                                 uint64_t start, FileOffset offset) {
  const std::optional<uint64_t> bias = load_bias_of(file.binary->file(), start, offset);
  if (!bias) return nullptr;
  const std::lock_guard lock(mutex_);
  const Change* before = change_at(pid, time);
  Change change = before ? *before : Change();
  change.time = time;
  Process& process = change.processes.at(file.kind->is_interpreter);
  // Node maps a piece of its code a second time, at a place from which nothing else can be found.
  if (!maps_start_of_code(file.binary->file(), offset)) return nullptr;
  if (process && process->loaded()->binary == file.binary && process->loaded()->load_bias == *bias) return nullptr;
  image::ScriptImage& functions = *images_[std::ranges::find(all_kinds, file.kind) - std::begin(all_kinds)];
  const Process added = process =
      follow(pid, std::make_shared<LoadedRuntime>(LoadedRuntime{*file.kind, file.binary, *bias, functions}));
  add(pid, std::move(change));
  is_empty_ = false;
  return changes_[pid].back().processes.at(file.kind->is_interpreter) == added ? added : nullptr;
}

void ProcessTable::note_fork(int32_t parent, int32_t child, uint64_t time) {
  const std::lock_guard lock(mutex_);
  const Change* of_parent = change_at(parent, time);
  if (!of_parent && !changes_.contains(child)) return;
  Change change{time};
  for (size_t i = 0; of_parent && i < change.processes.size(); ++i) {
    if (of_parent->processes.at(i)) change.processes.at(i) = follow(child, of_parent->processes.at(i)->loaded());
  }
  add(child, std::move(change));
}

void ProcessTable::note_exec(int32_t pid, uint64_t time) {
  const std::lock_guard lock(mutex_);
  if (!is_empty_) add(pid, {time});
}

void ProcessTable::forget(int32_t pid) {
  const std::lock_guard lock(mutex_);
  changes_.erase(pid);
}

std::vector<int32_t> ProcessTable::pids() const {
  const std::lock_guard lock(mutex_);
  std::vector<int32_t> pids;
  pids.reserve(changes_.size());
  for (const auto& [pid, changes] : changes_) pids.push_back(pid);
  return pids;
}

ProcessTable::Process ProcessTable::find(int32_t pid, uint64_t time, bool is_interpreter) const {
  const std::lock_guard lock(mutex_);
  const Change* change = change_at(pid, time);
  return change ? change->processes.at(is_interpreter) : nullptr;
}

ProcessTable::Process ProcessTable::find_or_add(int32_t pid, uint64_t time,
                                                const std::shared_ptr<const LoadedRuntime>& loaded) {
  const std::lock_guard lock(mutex_);
  const Change* before = change_at(pid, time);
  Change change = before ? *before : Change();
  Process known = change.processes.back();
  if (!loaded ||
      (known && known->loaded()->binary == loaded->binary && known->loaded()->load_bias == loaded->load_bias))
    return known;
  change.time = time;
  known = change.processes.back() = follow(pid, loaded);
  add(pid, std::move(change));
  return known;
}

}  // namespace sonde::runtimes
