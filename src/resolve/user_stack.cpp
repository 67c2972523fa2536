#include "resolve/user_stack.h"

#include <sys/mman.h>

namespace sonde::resolve {
namespace {

using image::CodePlace;
using image::UnwindCpu;

constexpr unsigned x86_64_perf_program_counter = 8;

// arm64 numbers its registers as DWARF does. On x86-64 the flags and segments lie between these two runs.
void load_registers(const perfdata::Registers& sampled, UnwindCpu cpu, image::RegisterFile& registers) {
  constexpr std::array<uint8_t, 17> x86_64_perf_numbers = {0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8};
  std::array<uint64_t, 64> values;
  size_t index = 0;
  for (uint64_t left = sampled.mask; left != 0; left &= left - 1) {
    values[std::countr_zero(left)] = sampled.values[index++];
  }
  registers.forget_all();
  const size_t count = cpu == UnwindCpu::x86_64 ? x86_64_perf_numbers.size() : image::followed_registers;
  for (unsigned number = 0; number < count; ++number) {
    const unsigned perf_number = cpu == UnwindCpu::x86_64 ? x86_64_perf_numbers[number] : number;
    if (sampled.mask >> perf_number & 1) registers.set(number, values[perf_number]);
  }
}

}  // namespace

ChainParts split_chain(perfdata::Packed<uint64_t> chain) {
  size_t marker = 0;
  while (marker < chain.size() && chain[marker] != perfdata::chain_marker::user) ++marker;
  const size_t user = std::min(marker + 1, chain.size());
  return {perfdata::Packed<uint64_t>(chain.bytes().first(marker * sizeof(uint64_t))),
          perfdata::Packed<uint64_t>(chain.bytes().subspan(user * sizeof(uint64_t)))};
}

void chain_from_branches(const perfdata::Sample& sample, std::vector<uint64_t>& chain) {
  const ChainParts parts = split_chain(sample.callchain);
  chain.clear();
  for (size_t i = 0; i < parts.kernel.size(); ++i) chain.push_back(parts.kernel[i]);
  const bool is_in_user_space = sample.cpu_mode() == perfdata::CpuMode::user;
  if (!is_in_user_space && parts.user.empty()) return;
  chain.insert(chain.end(), {perfdata::chain_marker::user, is_in_user_space ? sample.ip : parts.user[0]});
  // Each is the address of a call, not a return address, which the marker before it says.
  for (size_t i = 0; i < sample.branches.size(); ++i) {
    chain.insert(chain.end(), {perfdata::chain_marker::user, sample.branches[i].from});
  }
}

UserStack UserStackUnwinder::first_frame(const perfdata::Sample& sample) {
  std::optional<uint64_t> address;
  if (sample.cpu_mode() == perfdata::CpuMode::user) {
    address = sample.ip;
  } else if (const auto user = split_chain(sample.callchain).user; !user.empty()) {
    address = user[0];
  } else if (const auto cpu = machine_.unwind_cpu(); cpu && !sample.user_stack.empty()) {
    address = sample.user_registers.get(cpu == UnwindCpu::x86_64 ? x86_64_perf_program_counter
                                                                 : register_roles(*cpu).program_counter);
  }
  if (!address) return {};
  first_frame_ = {RuntimeAddress{*address}, false};
  return {{&first_frame_, 1}, sample.user_stack.empty() ? image::StackEnd::copy_ended : image::StackEnd::no_rule};
}

UserStack UserStackUnwinder::skip(const perfdata::Sample& sample) {
  const UserStack stack = first_frame(sample);
  tally_.not_unwound += !stack.frames.empty();
  return stack;
}

UserStack UserStackUnwinder::unwind(const perfdata::Sample& sample, const perfdata::Attr& attr, const Thread& thread,
                                    Moment moment) {
  thread_ = &thread;
  moment_ = moment;
  const UserStack stack = walk(sample);
  if (stack.end == image::StackEnd::entry_point) {
    tally_.whole += !stack.frames.empty();
  } else if (stack.end == image::StackEnd::copy_ended) {
    ++tally_.deeper_than_copy;
    tally_.copy_size = std::max(tally_.copy_size, attr.sample_stack_user);
  } else {
    ++tally_.without_rule;
    const Mapping* last = thread.space ? thread.space->find(stack.frames.back().address, moment) : nullptr;
    ++tally_.dead_ends[last ? last->dso : nullptr];
  }
  return stack;
}

UserStack UserStackUnwinder::walk(const perfdata::Sample& sample) {
  const auto cpu = machine_.unwind_cpu();
  const auto user_chain = split_chain(sample.callchain).user;
  const bool has_memory =
      !sample.user_stack.empty() || !user_chain.empty() || sample.cpu_mode() == perfdata::CpuMode::user;
  if (!cpu || !thread_->space || !has_memory || sample.user_registers.abi != perfdata::Registers::bits64) {
    return first_frame(sample);
  }
  kernel_walk_.clear();
  for (size_t i = 1; i < user_chain.size(); ++i) kernel_walk_.push_back(user_chain[i]);
  snapshot_.cpu = *cpu;
  snapshot_.stack = sample.user_stack;
  snapshot_.kernel_walk = kernel_walk_;
  load_registers(sample.user_registers, *cpu, snapshot_.registers);
  const image::StackEnd end = walker_.walk(snapshot_, *this);
  return walker_.frames().empty() ? first_frame(sample) : UserStack{walker_.frames(), end};
}

CodePlace UserStackUnwinder::find(RuntimeAddress address) {
  const uint32_t version = thread_->space_version;
  CachedPlace& cached = places_[(raw(address) + version) * 0x9e3779b97f4a7c15 >> (64 - place_bits)];
  if (cached.address != address || cached.space_version != version) [[unlikely]] {
    const CodePlace place = look_up(address);
    if (place.kind == CodePlace::Kind::generated) return place;  // It changes without a new mapping.
    cached = {address, version, place.kind, place.table, place.address};
  }
  return {cached.kind, cached.table, cached.link_address};
}

CodePlace UserStackUnwinder::look_up(RuntimeAddress address) const {
  const Mapping* mapping = thread_->space->find(address, moment_);
  const bool is_file = mapping && mapping->dso->kind() == Dso::Kind::file;
  const image::Image* image = is_file ? mapping->dso->image() : nullptr;
  if (!image) return look_up_without_binary(mapping, address);

  const image::UnwindTable* table = image->unwind_table();
  if (!table || table->cpu() != snapshot_.cpu) return {CodePlace::Kind::file};
  const auto linked = image->link_address(mapping->file_offset(address));
  return linked ? CodePlace{CodePlace::Kind::file, table, *linked} : CodePlace{};
}

CodePlace UserStackUnwinder::look_up_without_binary(const Mapping* mapping, RuntimeAddress address) const {
  const auto described = machine_.generated_rules(thread_->pid, mapping, address, moment_.time);
  if (described && (!described->table || described->table->cpu() == snapshot_.cpu)) return *described;
  if (!mapping || mapping->dso->kind() == Dso::Kind::data) return {};
  if (mapping->protection != 0 && (mapping->protection & PROT_EXEC) == 0) return {};
  // Runtimes that never let code be writable map it twice, from a file that has no name.
  const Dso& dso = *mapping->dso;
  const bool is_nameless_file = dso.identity().build_id.empty() && dso.path().starts_with("/memfd:");
  return {dso.kind() == Dso::Kind::generated || is_nameless_file ? CodePlace::Kind::generated : CodePlace::Kind::file};
}

}  // namespace sonde::resolve
