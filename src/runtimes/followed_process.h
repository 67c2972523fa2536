// One process that has one runtime in it. Safe across threads.
#pragma once
#include "runtimes/frame_walk.h"

namespace sonde::runtimes {

// A runtime as one exec has loaded it. Forks share it.
struct LoadedRuntime {
  const RuntimeKind& kind;
  std::shared_ptr<const RuntimeBinary> binary;
  uint64_t load_bias = 0;
  image::ScriptImage& functions;
};

class FollowedProcess {
 public:
  using OpenMemory = std::function<Result<std::unique_ptr<ProcessMemory>>(int32_t pid)>;
  using Complain = std::function<void(const RuntimeKind&, const Error&)>;

  // Nothing is read until it is needed: most forks only exec.
  FollowedProcess(int32_t pid, std::shared_ptr<const LoadedRuntime> loaded, const OpenMemory& open_memory,
                  const Complain& complain)
      : pid_(pid), loaded_(std::move(loaded)), open_memory_(open_memory), complain_(complain) {}

  const std::shared_ptr<const LoadedRuntime>& loaded() const { return loaded_; }

  // For an interpreter. They give nothing if it cannot be read.
  std::optional<FrameWalk> walk();
  image::ScriptStack name_frames(const CopiedFrames& copied);
  image::ScriptStack read_frames(const StoppedThread& thread);

  // For a JIT, which others must wait for while this is held.
  struct Frames {
    std::unique_lock<std::mutex> lock;
    image::RuntimeFrames* runtime = nullptr;
  };
  Frames hold_frames();

 private:
  Result<> attach();
  template <typename Kind>
  Kind* runtime();
  image::ScriptStack name(Interpreter& interpreter, const CopiedFrames& copied) const;

  int32_t pid_;
  std::shared_ptr<const LoadedRuntime> loaded_;
  const OpenMemory& open_memory_;
  const Complain& complain_;
  std::mutex mutex_;
  bool has_tried_ = false;
  std::unique_ptr<ProcessMemory> memory_;
  std::optional<RuntimeProcess> process_;
  Runtime runtime_;
  decltype(image::ScriptStack::evaluator) evaluator_;
};

}  // namespace sonde::runtimes
