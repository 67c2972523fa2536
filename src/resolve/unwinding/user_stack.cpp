#include "resolve/unwinding/user_stack.h"

#include <sys/mman.h>

#include "runtimes/process_table.h"

namespace sonde::resolve {
namespace {

using image::MappedCode;
using image::UnwindCpu;

constexpr unsigned x86_perf_program_counter = 8;
constexpr std::string_view probe_page_name = "[uprobes]";

// arm64 numbers its registers as DWARF does. On x86-64 the flags and segments lie between two runs of them.
void load_registers(const perfdata::Registers& sampled, UnwindCpu cpu, image::RegisterFile& registers) {
  constexpr std::array<uint8_t, 17> x86_64_perf_numbers = {0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8};
  constexpr std::array<uint8_t, 9> x86_32_perf_numbers = {0, 2, 3, 1, 7, 6, 4, 5, 8};
  std::array<uint64_t, 64> values;
  size_t index = 0;
  for (uint64_t left = sampled.mask; left != 0; left &= left - 1) {
    values[std::countr_zero(left)] = sampled.values[index++];
  }
  registers.forget_all();
  const bool is_32_bit = cpu == UnwindCpu::x86_32;
  const std::span<const uint8_t> numbers =
      is_32_bit ? std::span<const uint8_t>(x86_32_perf_numbers) : x86_64_perf_numbers;
  for (unsigned number = 0; number < (cpu == UnwindCpu::arm64 ? image::followed_registers : numbers.size()); ++number) {
    const unsigned perf_number = cpu == UnwindCpu::arm64 ? number : numbers[number];
    if (sampled.mask >> perf_number & 1)
      registers.set(number, values[perf_number] & (is_32_bit ? UINT32_MAX : UINT64_MAX));
  }
}

std::optional<UnwindCpu> cpu_of_thread(std::optional<UnwindCpu> machine, uint64_t abi) {
  if (abi == perfdata::Registers::bits64) return machine;
  const bool is_x86 = machine && machine != UnwindCpu::arm64;
  return is_x86 && abi == perfdata::Registers::bits32 ? std::optional(UnwindCpu::x86_32) : std::nullopt;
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
    address = sample.user_registers.get(cpu != UnwindCpu::arm64 ? x86_perf_program_counter
                                                                : register_roles(*cpu).program_counter);
  }
  if (!address) return {};
  first_frame_ = {RuntimeAddress{*address}, false};
  return {{&first_frame_, 1}, sample.user_stack.empty() ? image::StackEnd::copy_ended : image::StackEnd::no_rule};
}

UserStack UserStackUnwinder::skip(const perfdata::Sample& sample) {
  const UserStack stack = first_frame(sample);
  if (!stack.frames.empty()) ++stats_.truncations[{Truncation::not_unwound, nullptr}];
  return stack;
}

UserStack UserStackUnwinder::unwind(const perfdata::Sample& sample, const perfdata::Attr& attr, const Thread& thread,
                                    Moment moment) {
  thread_ = &thread;
  moment_ = moment;
  const LiveSources& live = machine_.live_sources();
  deep_ = live.deep_stack ? live.deep_stack(sample, attr) : nullptr;
  UserStack stack = walk(sample);
  if (deep_ && stack.frames.data() != &first_frame_) {
    const std::optional<image::UnreadRange> unread = walker_.unread_range(snapshot_);
    if (unread || (deep_->lacks_unread_range && stack.end == image::StackEnd::copy_ended))
      live.skip(sample.tid, unread.value_or(image::UnreadRange()));
  }
  if (has_skid(sample, attr)) [[unlikely]]
    stack = cut_at_first_doubt(stack, sample);
  if (deep_ && !deep_->script.frames.empty() && !stack.frames.empty()) return add_script_frames(stack, attr);
  count(stack, attr);
  return stack;
}

// Python's support for perf calls the evaluator through generated code that is named after the script's function,
// which would then stand in the stack twice.
std::span<const image::StackFrame> UserStackUnwinder::without_trampolines(std::span<const image::StackFrame> native) {
  kept_frames_.clear();
  bool called_evaluator = false;
  for (const image::StackFrame& frame : native) {
    const Dso* dso = called_evaluator ? dso_at(frame.address) : nullptr;
    if (!dso || dso->kind() != Dso::Kind::generated) kept_frames_.push_back(frame);
    const uint64_t pc = raw(frame.address) - uint64_t{frame.is_caller};
    called_evaluator =
        std::ranges::any_of(deep_->script.evaluator, [pc](const auto& part) { return pc - part.start < part.size; });
  }
  return kept_frames_;
}

UserStack UserStackUnwinder::add_script_frames(const UserStack& native, const perfdata::Attr& attr) {
  const image::ScriptStack& script = deep_->script;
  auto frames = merger_.merge(without_trampolines(native.frames), native.end == image::StackEnd::entry_point, script);
  if (!script.is_cut && frames.size() <= image::StackWalker::max_frames) {
    // A fiber has a stack of its own. Its first frame is the interpreter's, lies beyond all the script's, and has no
    // caller.
    const bool is_fiber = native.end == image::StackEnd::no_rule && !native.is_cut_for_skid &&
                          !image::is_script_address(raw(frames.back().address)) &&
                          dso_at(frames.back().address) == dso_at(RuntimeAddress{script.evaluator[0].start});
    const UserStack merged{is_fiber ? merger_.merge(without_trampolines(native.frames), true, script) : frames,
                           is_fiber ? image::StackEnd::entry_point : native.end};
    count(is_fiber ? merged : native, attr);
    return merged;
  }
  ++stats_.truncations[{Truncation::too_many_script_frames, nullptr}];
  return {frames.first(std::min(frames.size(), image::StackWalker::max_frames)), image::StackEnd::too_many_frames};
}

void UserStackUnwinder::count(const UserStack& stack, const perfdata::Attr& attr) {
  if (stack.end == image::StackEnd::entry_point) {
    stats_.whole += !stack.frames.empty();
    return;
  }
  const Dso* last = dso_at(stack.frames.back().address);
  const Truncation cause = cause_of_truncation(stack, last);
  ++stats_.truncations[{cause, last}];
  if (cause == Truncation::deeper_than_copy) stats_.copy_size = std::max(stats_.copy_size, attr.sample_stack_user);
  if (cause == Truncation::deeper_than_limit)
    stats_.size_limit = std::max<uint64_t>(stats_.size_limit, deep_->pages.size() * image::stack_page_size);
}

const Dso* UserStackUnwinder::dso_at(RuntimeAddress address) const {
  const Mapping* mapping = thread_->space ? thread_->space->find(address, moment_) : nullptr;
  return mapping ? mapping->dso : nullptr;
}

Truncation UserStackUnwinder::cause_of_truncation(const UserStack& stack, const Dso* last) const {
  if (stack.is_cut_for_skid) return Truncation::skid;
  const bool was_walked = stack.frames.data() != &first_frame_;
  const auto ending = was_walked ? walker_.ending() : image::StackWalker::Ending();
  if (stack.end == image::StackEnd::too_many_frames) return Truncation::too_many_frames;
  if (stack.end == image::StackEnd::copy_ended) {
    using End = image::DeepStack::End;
    if (deep_ && deep_->end == End::size_limit) return Truncation::deeper_than_limit;
    if (deep_ && deep_->end == End::no_room) return Truncation::no_room;
    if (was_walked && snapshot_.stack.empty() && (!deep_ || deep_->pages.empty())) return Truncation::no_stack;
    if (ending.used_up_kernel_walk) return Truncation::deeper_than_kernel_walk;
    return deep_ ? Truncation::other_stack : Truncation::deeper_than_copy;
  }
  if (ending.is_in_runtime) return Truncation::in_runtime;
  if (ending.met_return_probe || (last && last->path() == probe_page_name)) return Truncation::return_probe;
  return ending.has_unwind_entry ? Truncation::no_caller : Truncation::no_unwind_entry;
}

UserStack UserStackUnwinder::walk(const perfdata::Sample& sample) {
  const auto cpu = cpu_of_thread(machine_.unwind_cpu(), sample.user_registers.abi);
  const auto user_chain = split_chain(sample.callchain).user;
  const bool has_memory =
      !sample.user_stack.empty() || !user_chain.empty() || sample.cpu_mode() == perfdata::CpuMode::user;
  if (!cpu || !thread_->space || !has_memory) {
    return first_frame(sample);
  }
  // A walk reads a word here and there, each of which would be a wait of its own.
  constexpr size_t usual_depth = 1536, line = 64;
  for (size_t at = 0; at < std::min(sample.user_stack.size(), usual_depth); at += line)
    prefetch(&sample.user_stack[at]);
  kernel_walk_.clear();
  for (size_t i = 1; i < user_chain.size(); ++i) kernel_walk_.push_back(user_chain[i]);
  snapshot_.cpu = *cpu;
  snapshot_.stack = sample.user_stack;
  snapshot_.deep = deep_.get();
  snapshot_.kernel_walk = kernel_walk_;
  load_registers(sample.user_registers, *cpu, snapshot_.registers);
  const runtimes::ProcessTable* table = machine_.live_sources().runtimes;
  const auto jit = table ? table->find_jit(sample.pid, sample.time) : nullptr;
  const auto held = jit ? jit->hold_frames() : runtimes::FollowedProcess::Frames();
  snapshot_.runtime = held.runtime;
  const image::StackEnd end = walker_.walk(snapshot_, *this);
  return walker_.frames().empty() ? first_frame(sample) : UserStack{walker_.frames(), end};
}

// PEBS and IBS note an instruction, and the interrupt that copies the stack comes some way after it. The registers are
// of the one moment or the other. In the kernel that does not matter, as the user's registers and stack stand still.
bool UserStackUnwinder::has_skid(const perfdata::Sample& sample, const perfdata::Attr& attr) const {
  namespace type = perfdata::event_type;
  if (attr.precise_ip == 0 && (sample.misc & perfdata::misc_flag::exact_ip) == 0) return false;
  if (attr.type == type::software || attr.type == type::tracepoint || attr.type == type::breakpoint) return false;
  return sample.cpu_mode() == perfdata::CpuMode::user &&
         machine_.unwind_cpu().value_or(UnwindCpu::arm64) != UnwindCpu::arm64;
}

// The outer frames are those of the interrupt, and the inner ones may have returned by then. So the calls between the
// inner frames must be the ones that the code makes.
UserStack UserStackUnwinder::cut_at_first_doubt(UserStack stack, const perfdata::Sample& sample) {
  using enum image::CallEvidence;
  if (stack.frames.empty() || !thread_->space) return stack;
  const MappedCode sampled = find(stack.frames.front().address);
  if (sampled.kind == MappedCode::Kind::nothing || (sampled.kind == MappedCode::Kind::file && !sampled.table))
    return stack;
  const auto cut = [&](size_t frames) { return UserStack{stack.frames.first(frames), image::StackEnd::no_rule, true}; };

  // The interrupt's registers unwind truly from the sampled address only if the thread has kept to that frame.
  const bool has_later_registers = !machine_.has_precise_registers();
  const bool knows_interrupt = !split_chain(sample.callchain).user.empty();
  if (has_later_registers && knows_interrupt) {
    // With REGS_INTR they are a mix of both moments.
    if (!was_interrupted_in(sampled, sample)) return cut(1);
    if (sample.interrupt_registers.abi == perfdata::Registers::none) return stack;
  }
  constexpr int enough_proofs = 2;
  int proofs = 0;
  for (size_t next = 1; next < stack.frames.size() && proofs < enough_proofs; ++next) {
    const image::CallEvidence evidence = evidence_for(stack.frames[next - 1], stack.frames[next]);
    const bool needs_proof = next == 1 && has_later_registers;
    if (evidence == leads_elsewhere || (needs_proof && evidence != leads_there)) return cut(next);
    proofs += evidence == leads_there;
  }
  return stack.end == image::StackEnd::no_rule ? cut(stack.frames.size()) : stack;
}

// Whether the interrupt found the thread in the same function, with its frame as it was. The kernel's own chain tells,
// if it was recorded.
bool UserStackUnwinder::was_interrupted_in(const MappedCode& place, const perfdata::Sample& sample) {
  const auto chain = split_chain(sample.callchain).user;
  const MappedCode later = chain.empty() ? MappedCode() : find(RuntimeAddress{chain[0]});
  if (!place.table || later.table != place.table) return false;
  const auto function = place.table->function_at(place.address);
  return function && raw(later.address) - raw(function->start) < function->size &&
         &place.table->rule_at(place.address, false) == &place.table->rule_at(later.address, false);
}

image::CallEvidence UserStackUnwinder::evidence_for(const image::StackFrame& callee, const image::StackFrame& caller) {
  if (!caller.is_caller) return image::CallEvidence::unknown;  // A signal came between them.
  // A call can be the last instruction of its function, or of its mapping.
  const MappedCode called = find(callee.address - uint64_t{callee.is_caller});
  MappedCode after_call = find(caller.address - 1);
  after_call.address = after_call.address + 1;
  constexpr size_t max_kept = 1 << 18;
  if (checked_calls_.size() == max_kept) checked_calls_.clear();
  const auto [entry, is_new] =
      checked_calls_.try_emplace({{after_call.table, after_call.address}, {called.table, called.address}});
  if (is_new) entry->second = image::check_call(after_call, called);
  return entry->second;
}

MappedCode UserStackUnwinder::find(RuntimeAddress address) {
  const uint32_t version = thread_->space_version;
  CachedCode& cached = places_[(raw(address) + version) * 0x9e3779b97f4a7c15 >> (64 - place_bits)];
  if (cached.address != address || cached.space_version != version) [[unlikely]] {
    const MappedCode place = look_up(address);
    if (place.kind == MappedCode::Kind::generated) return place;  // It changes without a new mapping.
    cached = {address, version, place.kind, place.table, place.address};
  }
  return {cached.kind, cached.table, cached.link_address};
}

MappedCode UserStackUnwinder::look_up(RuntimeAddress address) const {
  const Mapping* mapping = thread_->space->find(address, moment_);
  if (mapping && mapping->dso->path() == probe_page_name) return {MappedCode::Kind::probe_trampoline};
  const bool is_file = mapping && mapping->dso->kind() == Dso::Kind::file;
  const image::Image* image = is_file ? mapping->dso->image() : nullptr;
  if (!image) return look_up_without_binary(mapping, address);

  const image::UnwindTable* table = image->unwind_table();
  if (!table || table->cpu() != snapshot_.cpu) return {MappedCode::Kind::file};
  const auto linked = image->link_address(mapping->file_offset(address));
  return linked ? MappedCode{MappedCode::Kind::file, table, *linked} : MappedCode{};
}

MappedCode UserStackUnwinder::look_up_without_binary(const Mapping* mapping, RuntimeAddress address) const {
  const auto described = machine_.generated_rules(thread_->pid, mapping, address, moment_.time);
  if (described && (!described->table || described->table->cpu() == snapshot_.cpu)) return *described;
  if (!mapping || mapping->dso->kind() == Dso::Kind::data) return {};
  if (mapping->protection != 0 && (mapping->protection & PROT_EXEC) == 0) return {};
  // Runtimes that never let code be writable map it twice, from a file that has no name.
  const Dso& dso = *mapping->dso;
  const bool is_nameless_file = dso.identity().build_id.empty() && dso.path().starts_with("/memfd:");
  return {dso.kind() == Dso::Kind::generated || is_nameless_file ? MappedCode::Kind::generated
                                                                 : MappedCode::Kind::file};
}

}  // namespace sonde::resolve
