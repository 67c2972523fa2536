// Steps from a frame in the code cache to its caller, and names it.
#pragma once
#include "runtimes/hotspot/call_sites.h"
#include "runtimes/hotspot/code_cache.h"
#include "runtimes/hotspot/interpreted_frames.h"
#include "runtimes/hotspot/stub_names.h"

namespace sonde::runtimes::hotspot {

class JavaFrames {
 public:
  JavaFrames(const RuntimeProcess& process, Layout layout)
      : memory_(process.memory),
        layout_(std::move(layout)),
        methods_(process, layout_),
        code_(memory_, layout_, methods_),
        stub_names_(process) {}
  JavaFrames(const JavaFrames&) = delete;
  JavaFrames& operator=(const JavaFrames&) = delete;

  bool contains(uint64_t pc) const { return pc >= layout_.code_start && pc < layout_.code_end; }
  std::optional<image::FramePointers> step(const image::RuntimeFrame& frame, std::vector<RuntimeAddress>& named);

 private:
  using Caller = std::optional<image::FramePointers>;

  Caller step_interpreted(const Blob& blob, const image::RuntimeFrame& frame, std::vector<RuntimeAddress>& named);
  Caller step_compiled(const std::shared_ptr<Blob>& blob, const image::RuntimeFrame& frame,
                       std::vector<RuntimeAddress>& named);
  Caller step_stub(const Blob& blob, const image::RuntimeFrame& frame);
  Caller step_adapter(const Blob& blob, const image::RuntimeFrame& frame);

  Caller checked(Blob::Kind callee, const image::RuntimeFrame& frame, image::FramePointers caller);
  bool follows_call(uint64_t pc) const;

  const ProcessMemory& memory_;
  const Layout layout_;
  Methods methods_;
  CodeCache code_;
  CallSites call_sites_;
  StubNames stub_names_;
  std::optional<InterpretedFrames> interpreter_;
  RunAllowance runs_;
};

}  // namespace sonde::runtimes::hotspot
