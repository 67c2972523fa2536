// Rewrites samples that hold registers and a copy of their stack as samples with a plain call chain, which any reader
// understands and which take a small part of the room. `record -g` and `inject --convert-callchain` both use it.
#pragma once
#include "base/worker_pool.h"
#include "resolve/unwinding/user_stack.h"

namespace sonde::resolve {

// The event as the rewritten recording describes it. `kept_registers` are those that the user asked to have stored.
perfdata::Attr unwound_attr(perfdata::Attr attr, uint64_t kept_registers = 0);

class ChainRewriter {
 public:
  enum class Effort : bool { unwind, first_frame_only };
  using Emit = std::function<Result<>(Bytes records)>;

  // `output` has the events of `input`, through unwound_attr if they are to be unwound. All must outlive this object.
  ChainRewriter(const Machine& machine, const perfdata::EventTable& input, const perfdata::EventTable& output,
                size_t threads);
  ~ChainRewriter();

  // Emits all of the batch's records, by time. The machine must have had the batch applied.
  Result<> rewrite(const perfdata::Batch& batch, Effort effort, const Emit& emit);
  UnwindStats stats() const;

 private:
  class Worker;

  const Machine& machine_;
  const perfdata::EventTable& input_;
  const perfdata::EventTable& output_;
  std::vector<std::unique_ptr<Worker>> workers_;
  WorkerPool pool_;
};

}  // namespace sonde::resolve
