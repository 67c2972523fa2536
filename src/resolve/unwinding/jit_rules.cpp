#include "resolve/unwinding/jit_rules.h"

#include <sys/stat.h>

#include <fmt/format.h>

namespace sonde::resolve {
namespace {

image::MappedCode place_in_jit_function(const image::JitUnwindTable* table, uint64_t offset) {
  return {image::MappedCode::Kind::generated, table ? &table->get() : nullptr,
          image::JitUnwindTable::code_start + offset};
}

}  // namespace

image::MappedCode RecordedJitRules::find(const GeneratedCode::Location& place) const {
  const auto* dump = dynamic_cast<const image::JitDump*>(place.dso->image());
  const LinkAddress address{raw(place.offset)};
  const image::JitFunction* function = dump ? dump->function_at(address) : nullptr;
  if (!function || image::split_unwind_info(*function).eh_frame.empty()) return {image::MappedCode::Kind::generated};

  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = tables_.try_emplace(function);
  if (is_new) entry->second = image::JitUnwindTable::make(*dump, *function);
  return place_in_jit_function(entry->second.get(), address - function->symbol.start);
}

void LiveJitRules::note_mapping(const perfdata::MmapRecord& mmap) {
  if (!image::is_jit_dump_path(mmap.path)) return;
  Result<UniqueFd> fd = open_regular_file(fmt::format("/proc/{}/root{}", mmap.pid, mmap.path));
  if (!fd) fd = open_regular_file(std::string(mmap.path));  // The process may have ended already.
  if (fd) dumps_[mmap.pid] = {.fd = *std::move(fd)};
}

void LiveJitRules::note_exit(int32_t pid) {
  if (const auto found = dumps_.find(pid); found != dumps_.end()) found->second.has_exited = true;
}

// A process's last samples are unwound after its exit has been noted, so its dump stays until the next call.
void LiveJitRules::read_new_records() {
  absl::erase_if(dumps_, [](const auto& entry) { return entry.second.is_finished; });
  for (auto& [pid, dump] : dumps_) {
    read_new_records(dump);
    dump.is_finished = dump.has_exited;
  }
}

void LiveJitRules::read_new_records(Dump& dump) {
  struct stat status{};
  if (::fstat(dump.fd.get(), &status) != 0 || std::cmp_equal(status.st_size, dump.seen_size)) return;
  dump.seen_size = status.st_size;
  const auto opened = image::JitDump::open(fmt::format("/proc/self/fd/{}", dump.fd.get()), dump.next_record);
  if (!opened) return;  // Its header has not been flushed yet. Whoever names the code reports a file that stays so.

  const image::JitDump& part = **opened;
  for (const image::JitFunction& function : part.functions()) {
    const RuntimeAddress start = function.first_address;
    const RuntimeAddress end = start + function.symbol.size;
    auto replaced = dump.code.upper_bound(start);
    while (replaced != dump.code.end() && replaced->second.start < end) replaced = dump.code.erase(replaced);
    if (auto table = image::JitUnwindTable::make(part, function)) {
      dump.code[end] = {start, tables_.emplace_back(std::move(table)).get()};
    }
  }
  dump.next_record = part.resume_place();
}

std::optional<image::MappedCode> LiveJitRules::find(int32_t pid, RuntimeAddress address) const {
  if (const auto dump = dumps_.find(pid); dump != dumps_.end()) {
    const auto found = dump->second.code.upper_bound(address);
    if (found != dump->second.code.end() && found->second.start <= address) {
      return place_in_jit_function(found->second.table, address - found->second.start);
    }
  }
  return std::nullopt;
}

}  // namespace sonde::resolve
