#include "resolve/resolver.h"

#include "resolve/call_chain.h"

namespace sonde::resolve {

using perfdata::CpuMode;

Resolver::Resolver(const Machine& machine, FrameTable& frames)
    : machine_(machine), frames_(frames), frame_cache_(size_t{1} << frame_cache_bits) {}

const Mapping* Resolver::mapping_at(RuntimeAddress address, CpuMode mode) const {
  if (mode == CpuMode::kernel) return machine_.kernel().find(address, moment_);
  return mode == CpuMode::user && thread_->space ? thread_->space->find(address, moment_) : nullptr;
}

Resolver::Found Resolver::look_up(RuntimeAddress address, CpuMode mode, bool is_return) const {
  if (const Dso* script = mode == CpuMode::user ? machine_.dsos().script_at(address) : nullptr)
    return {{script, FileOffset{raw(address) % image::script_slot_size}, mode, is_return}};
  if (mode == CpuMode::guest_kernel) {
    // Its process need have no recorded maps, by which the cache tells processes apart.
    return {{machine_.dsos().guest_kernel_of(thread_->pid), FileOffset{raw(address)}, mode, is_return}, false};
  }
  const Mapping* mapping = mapping_at(address, mode);
  if (mode == CpuMode::user) {
    if (const auto code = machine_.generated_code().find(thread_->pid, mapping, address - is_return, moment_.time)) {
      return {{code->dso, code->offset + is_return, mode, is_return}, code->is_lasting};
    }
  }
  if (!mapping) return {{nullptr, FileOffset{raw(address)}, mode, false}};
  return {{mapping->dso, mapping->file_offset(address), mode, is_return}};
}

// The frame that loses the slot stays in the line, so that two hot frames which want one slot are both found there.
Resolver::CachedFrame Resolver::resolve_missed(RuntimeAddress address, CpuMode mode, bool is_return) {
  const uint32_t context = context_of(mode, is_return);
  const CachedFrame loser = cache_slot(address, context);
  std::array<CachedFrame, 4>& line = frame_cache_[cache_line_of(address)].frames;
  for (CachedFrame& other : line) {
    if (other.address == address && other.context == context) return std::exchange(other, loser);
  }
  line[++misses_ % line.size()] = loser;
  const Found found = look_up(address, mode, is_return);
  return {address, found.is_lasting ? context : no_context, frames_.intern(found.key)};
}

void Resolver::resolve_ahead(std::span<const Expected> expected, std::vector<FrameId>& frames) {
  missed_.clear();
  for (const Expected& each : expected) {
    enter(each.pid, each.tid, each.moment);
    const uint32_t context = context_of(each.mode, each.is_return);
    CachedFrame& cached = cache_slot(each.address, context);
    if (cached.address == each.address && cached.context == context) {
      frames.push_back(cached.frame);
    } else if (const Found found = look_up(each.address, each.mode, each.is_return); found.is_lasting) {
      frames_.prefetch_slot(found.key);
      missed_.push_back({found.key, each.address, context});
    }
  }
  for (const Missed& each : missed_) frames_.prefetch_likely_entry(each.key);
  for (const Missed& each : missed_) {
    frames.push_back(frames_.intern(each.key));
    cache_slot(each.address, each.context) = {each.address, each.context, frames.back()};
  }
  misses_ += missed_.size();
}

FrameId Resolver::frame_in_any_mode(RuntimeAddress address) {
  const FrameId user = frame_at(address, CpuMode::user);
  if (frames_[user].dso) return user;
  const FrameId kernel = frame_at(address, CpuMode::kernel);
  return frames_[kernel].dso || raw(address) >> 63 ? kernel : user;
}

Stack Resolver::stack(const perfdata::Sample& sample, const perfdata::Attr& attr, size_t most) {
  // simpleperf unwinds while it records: it keeps the attr, and puts a call chain in place of the registers and copy.
  if (copies_stacks(attr) && sample.user_registers.abi != perfdata::Registers::none) return unwind(sample, attr, most);
  if (attr.defer_callchain && !has_branch_call_stacks(attr)) return resolve_deferred(sample.callchain, most);
  if (!has_branch_call_stacks(attr)) return resolve_chain(sample.callchain, most);
  chain_from_branches(sample, made_chain_);
  return resolve_chain(perfdata::Packed(made_chain_), most);
}

// As in perf, a caller that was unwound stands one byte before its return address: within the call.
Stack Resolver::unwind(const perfdata::Sample& sample, const perfdata::Attr& attr, size_t most) {
  if (!unwinder_) unwinder_ = std::make_unique<UserStackUnwinder>(machine_);
  size_t depth = resolve_chain(split_chain(sample.callchain).kernel, most).frames.size();
  const UserStack unwound = unwinder_->unwind(sample, attr, *thread_, moment_);
  const auto frames = unwound.frames;
  make_room(depth + frames.size() + 1);
  for (const image::StackFrame& frame : frames.first(std::min(frames.size(), most - depth))) {
    const RuntimeAddress address = frame.address - uint64_t{frame.is_caller};
    stack_addresses_[depth] = address;
    stack_frames_[depth++] = frame_at(address, CpuMode::user);
  }
  if (unwound.is_cut_for_skid && depth < most) {
    stack_addresses_[depth] = RuntimeAddress{perfdata::truncated_stack_address};
    stack_frames_[depth] = frame_at(stack_addresses_[depth], CpuMode::user);
    ++depth;
  }
  return {std::span(stack_frames_).first(depth), std::span(stack_addresses_).first(depth)};
}

// The user's frames are those of the return from the kernel. After an exec, they are the new program's.
Stack Resolver::resolve_deferred(perfdata::Packed<uint64_t> chain, size_t most) {
  const size_t size = chain.size();
  const bool is_joined = size >= 2 && chain[size - 2] == perfdata::chain_marker::user_deferred;
  const Moment sampled = moment_, taken{is_joined ? chain[size - 1] : 0, UINT64_MAX};
  if (!is_joined || taken < thread_->end) return resolve_chain(chain, most);

  const int32_t pid = thread_->pid, tid = thread_->tid;
  make_room(size);
  size_t depth = 0;
  for_each_chain_address(chain, most, [&](RuntimeAddress address, CpuMode mode, bool is_return) {
    enter(pid, tid, mode == CpuMode::user ? taken : sampled);
    stack_addresses_[depth] = address;
    stack_frames_[depth++] = frame_at(address, mode, is_return);
  });
  enter(pid, tid, sampled);
  return {std::span(stack_frames_).first(depth), std::span(stack_addresses_).first(depth)};
}

void Resolver::make_room(size_t depth) {
  if (stack_frames_.size() >= depth) return;
  stack_frames_.resize(depth);
  stack_addresses_.resize(depth);
}

Stack Resolver::resolve_chain(perfdata::Packed<uint64_t> chain, size_t most) {
  make_room(chain.size());
  size_t depth = 0;
  for_each_chain_address(chain, most, [&](RuntimeAddress address, CpuMode mode, bool is_return) {
    stack_addresses_[depth] = address;
    stack_frames_[depth++] = frame_at(address, mode, is_return);
  });
  return {std::span(stack_frames_).first(depth), std::span(stack_addresses_).first(depth)};
}

}  // namespace sonde::resolve
