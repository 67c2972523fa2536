// The user-space part of a sample's stack, from its registers and copied stack, or from its branch records.
#pragma once
#include "image/unwind/call_check.h"
#include "image/unwind/script_merger.h"
#include "image/unwind/stack_walker.h"
#include "perfdata/sample.h"
#include "resolve/machine.h"
#include "resolve/unwinding/unwind_stats.h"

namespace sonde::resolve {

// A stored call chain, cut where its user part starts.
struct ChainParts {
  perfdata::Packed<uint64_t> kernel;  // With its markers.
  perfdata::Packed<uint64_t> user;    // Without its marker.
};
ChainParts split_chain(perfdata::Packed<uint64_t> chain);

inline bool copies_stacks(const perfdata::Attr& attr) {
  return attr.samples(perfdata::sample_field::stack_user) && attr.samples(perfdata::sample_field::regs_user);
}
inline bool has_branch_call_stacks(const perfdata::Attr& attr) {
  return attr.samples(perfdata::sample_field::branch_stack) &&
         (attr.branch_sample_type & perfdata::branch_kind::call_stack) != 0;
}

// Sets `chain` to the sample's own, with its user part taken from the calls that the CPU had open (LBR).
void chain_from_branches(const perfdata::Sample& sample, std::vector<uint64_t>& chain);

struct UserStack {
  std::span<const image::StackFrame> frames;  // Empty for a thread that has no user space, or none any more.
  image::StackEnd end = image::StackEnd::entry_point;
  bool is_cut_for_skid = false;  // The next frame could not be shown to be of the sample's moment.
};

// Keep one for each worker. Results are valid until the next call.
class UserStackUnwinder : private image::CodeMap {
 public:
  explicit UserStackUnwinder(const Machine& machine) : machine_(machine), places_(size_t{1} << place_bits) {}

  UserStack unwind(const perfdata::Sample& sample, const perfdata::Attr& attr, const Thread& thread, Moment moment);
  // Gives only the innermost frame, which takes no work.
  UserStack skip(const perfdata::Sample& sample);
  const UnwindStats& stats() const { return stats_; }

 private:
  static constexpr int place_bits = 13;
  struct CachedCode {
    RuntimeAddress address{};
    uint32_t space_version = UINT32_MAX;
    image::MappedCode::Kind kind{};
    const image::UnwindTable* table = nullptr;
    LinkAddress link_address{};
  };

  UserStack walk(const perfdata::Sample& sample);
  void count(const UserStack& stack, const perfdata::Attr& attr);
  std::span<const image::StackFrame> without_trampolines(std::span<const image::StackFrame> native);
  UserStack add_script_frames(const UserStack& native, const perfdata::Attr& attr);
  const Dso* dso_at(RuntimeAddress address) const;
  Truncation cause_of_truncation(const UserStack& stack, const Dso* last) const;
  bool has_skid(const perfdata::Sample& sample, const perfdata::Attr& attr) const;
  UserStack cut_at_first_doubt(UserStack stack, const perfdata::Sample& sample);
  bool was_interrupted_in(const image::MappedCode& place, const perfdata::Sample& sample);
  image::CallEvidence evidence_for(const image::StackFrame& callee, const image::StackFrame& caller);
  UserStack first_frame(const perfdata::Sample& sample);
  image::MappedCode find(RuntimeAddress address) override;
  image::MappedCode look_up(RuntimeAddress address) const;
  image::MappedCode look_up_without_binary(const Mapping* mapping, RuntimeAddress address) const;

  const Machine& machine_;
  const Thread* thread_ = nullptr;
  Moment moment_;
  std::vector<CachedCode> places_;
  image::StackWalker walker_;
  image::ScriptMerger merger_;
  std::vector<image::StackFrame> kept_frames_;
  image::ThreadSnapshot snapshot_;
  std::shared_ptr<const image::DeepStack> deep_;
  std::vector<uint64_t> kernel_walk_;
  using TableAddress = std::pair<const image::UnwindTable*, LinkAddress>;
  absl::flat_hash_map<std::pair<TableAddress, TableAddress>, image::CallEvidence> checked_calls_;
  image::StackFrame first_frame_;
  UnwindStats stats_;
};

}  // namespace sonde::resolve
