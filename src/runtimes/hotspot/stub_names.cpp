#include "runtimes/hotspot/stub_names.h"

namespace sonde::runtimes::hotspot {

// One blob holds many routines. Their list is not among the exported tables, so a stripped library gives only the blob.
void StubNames::read_new_routines() {
  struct Entry {
    uint64_t next, group, name, start, end;
  };
  constexpr size_t max_routines = 2048, max_name = 128;
  if (!list_variable_) list_variable_ = process_.address_of("_ZN12StubCodeDesc5_listE").value_or(0);
  const uint64_t newest = process_.memory.read(*list_variable_).value_or(newest_entry_);
  uint64_t address = newest;
  for (size_t count = routines_.size(); count < max_routines && address != newest_entry_; ++count) {
    const auto entry = process_.memory.read<Entry>(address);
    if (!entry) break;
    auto name = process_.memory.read_c_string(entry->name, max_name);
    if (name && entry->start < entry->end) routines_[entry->end] = {entry->start, entry->end, std::move(*name)};
    address = entry->next;
  }
  newest_entry_ = newest;
}

const StubNames::Routine* StubNames::routine_at(uint64_t pc) const {
  const auto found = routines_.upper_bound(pc);
  return found != routines_.end() && found->second.start <= pc ? &found->second : nullptr;
}

RuntimeAddress StubNames::address_for(const Blob& blob, uint64_t pc) {
  const Routine* routine = nullptr;
  if (blob.name.starts_with("StubRoutines")) {
    if (!routine_at(pc)) read_new_routines();
    routine = routine_at(pc);
  }
  const bool is_in_blob = routine && blob.contains(routine->start) && blob.contains(routine->end - 1);
  return address_named(is_in_blob ? routine->name : blob.name);
}

RuntimeAddress StubNames::address_named(const std::string& name) {
  constexpr size_t max_names = 4096;
  if (addresses_.size() > max_names) addresses_.clear();
  const auto [place, is_new] = addresses_.try_emplace(name);
  if (is_new) place->second = process_.functions.add({.name = "[" + name + "]"}).address_without_line();
  return place->second;
}

}  // namespace sonde::runtimes::hotspot
