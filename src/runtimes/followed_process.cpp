#include "runtimes/followed_process.h"

namespace sonde::runtimes {

Result<> FollowedProcess::attach() {
  memory_ = SONDE_TRY(open_memory_(pid_));
  if (!memory_) return {};
  process_.emplace(RuntimeProcess{*memory_, *loaded_->binary, loaded_->load_bias, loaded_->functions});
  runtime_ = SONDE_TRY(loaded_->kind.attach(*process_));
  const auto* interpreter = std::get_if<std::unique_ptr<Interpreter>>(&runtime_);
  const auto evaluator = interpreter ? (*interpreter)->evaluator() : std::nullopt;
  if (!evaluator) return {};
  const auto parts = loaded_->binary->parts_of_function(*evaluator);
  for (size_t i = 0; i < parts.size(); ++i)
    evaluator_.at(i) = {raw(parts[i].start) + loaded_->load_bias, parts[i].size};
  return {};
}

template <typename Kind>
Kind* FollowedProcess::runtime() {
  if (!std::exchange(has_tried_, true)) {
    if (const Result<> attached = attach(); !attached) complain_(loaded_->kind, attached.error());
  }
  const auto* held = std::get_if<std::unique_ptr<Kind>>(&runtime_);
  return held ? held->get() : nullptr;
}

std::optional<FrameWalk> FollowedProcess::walk() {
  const std::lock_guard lock(mutex_);
  const auto* interpreter = runtime<Interpreter>();
  return interpreter ? std::optional(interpreter->walk()) : std::nullopt;
}

image::ScriptStack FollowedProcess::name(Interpreter& interpreter, const CopiedFrames& copied) const {
  image::ScriptStack stack{
      .is_cut = copied.is_cut, .evaluator = evaluator_, .jit_only_pushes = interpreter.jit_only_pushes()};
  stack.frames.reserve(copied.frames.size());
  interpreter.name_frames(copied, stack.frames);
  return stack;
}

image::ScriptStack FollowedProcess::name_frames(const CopiedFrames& copied) {
  const std::lock_guard lock(mutex_);
  auto* interpreter = runtime<Interpreter>();
  return interpreter ? name(*interpreter, copied) : image::ScriptStack();
}

image::ScriptStack FollowedProcess::read_frames(const StoppedThread& thread) {
  const std::lock_guard lock(mutex_);
  auto* interpreter = runtime<Interpreter>();
  return interpreter ? name(*interpreter, copy_frames(interpreter->walk(), *memory_, thread)) : image::ScriptStack();
}

FollowedProcess::Frames FollowedProcess::hold_frames() {
  std::unique_lock lock(mutex_);
  return {std::move(lock), runtime<image::RuntimeFrames>()};
}

}  // namespace sonde::runtimes
