// Makes samples of the instructions that a trace says were executed: of their branches, or of every so many.
#pragma once
#include <deque>

#include "itrace/decoder.h"

namespace sonde::itrace {

// What the queues share, as threads move between CPUs.
struct FlowEvents {
  struct History {
    std::deque<uint64_t> returns;  // The innermost first, as are the branches.
    std::deque<perfdata::Branch> branches;
  };

  FlowEvents(const Choice& chosen, SampleWriter& samples);

  const Choice& choice;
  SampleWriter& writer;
  std::optional<size_t> branches, instructions;
  uint32_t wanted_flags = 0;
  std::map<int32_t, History> threads;
};

class ControlFlow {
 public:
  ControlFlow(std::shared_ptr<FlowEvents> events, uint32_t cpu);

  // Holds for what follows.
  void place(TracedThread thread, uint64_t time);

  // `flags` are those of branch_flag, and 0 for an instruction that is no branch.
  void execute(uint64_t address, uint32_t size, uint32_t flags);
  void start(uint64_t address);
  void stop(uint64_t target);  // The last instruction left what is traced. The target is 0 if it is unknown.
  void stop_before(uint64_t address);
  void interrupt(uint64_t before, uint64_t handler);
  void lose_track();

 private:
  void arrive(uint64_t address);
  void take_branch(uint64_t from, uint64_t to, uint32_t flags, uint64_t return_address);
  void write(size_t event, uint64_t address);

  std::shared_ptr<FlowEvents> events_;
  FlowEvents::History* history_;
  perfdata::Sample sample_;
  uint64_t last_address_ = 0, next_address_ = 0;
  uint32_t last_flags_ = 0;  // Of a branch whose target is not known yet.
  uint64_t unsampled_ = 0;   // Instructions.
  uint64_t sampled_period_ = 0;
  std::vector<uint64_t> chain_;
  std::vector<perfdata::Branch> branches_;
};

}  // namespace sonde::itrace
