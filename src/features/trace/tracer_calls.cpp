// The life of a system call in the Tracer: its entry, the copies of its arguments, its exit and its line.
#include "base/byte_reader.h"
#include "features/trace/tracer.h"

namespace sonde::features {
namespace {

using tracepoints::Outcome;

std::optional<int64_t> read_long(const tracepoints::Field& field, ByteSpan raw) {
  const auto bits = field.number(raw);
  if (!bits) return std::nullopt;
  return field.size == sizeof(int32_t) ? static_cast<int32_t>(*bits) : static_cast<int64_t>(*bits);
}

}  // namespace

void Tracer::begin_call(Thread& thread, int64_t number) {
  give_up_call(thread);
  if (!std::exchange(thread.has_called_since_loss, true)) callers_since_loss_.insert(thread.key);
  thread.call.slot =
      tracepoints::syscall_slot(number, !narrow_processes_.empty() && narrow_processes_.contains(thread.pid));
  thread.call.syscall = &table_[thread.call.slot];
  thread.call.number = number;
  thread.call.has_entry = thread.call.has_returned = false;
  thread.call.copied = thread.awaited = 0;
  thread.copies_if_begun.reset();
  thread.stack.clear();
  thread.state = Thread::State::in_call;
}

void Tracer::enter(Thread& thread, const EventRole& role, const perfdata::Sample& sample) {
  const auto number = read_long(*role.number, sample.raw);
  const auto arguments = role.value->bytes(sample.raw);
  if (!number || !arguments) return;
  begin_call(thread, *number);
  TracedCall& call = thread.call;
  call.has_entry = true;
  call.entry_time = sample.time;
  ByteReader reader(*arguments, role.value->order);
  const bool are_wide = arguments->size() >= sizeof call.arguments;
  for (uint64_t& argument : call.arguments) argument = are_wide ? reader.read<uint64_t>() : reader.read<uint32_t>();
  if (call.slot >= tracepoints::call_numbers) {
    for (uint64_t& argument : call.arguments) argument &= UINT32_MAX;
  }
  for (const kernel::ArgumentCopy& copy : call.syscall->copies) {
    if (!expects_copies_ || sample.tid == 0 || copy.extent == kernel::copy_nothing) break;
    if (call.arguments[copy.argument] != 0) thread.awaited |= 1 << copy.argument;
  }
  if (call.syscall->changes_descriptors()) {
    if (OpenFiles* files = files_of(thread)) files->enter(call);
  }
  if (!is_chosen(thread)) return;
  count_event(thread);
  if (latest_caller_ != thread.key) interrupt_latest_call();
  latest_caller_ = thread.key;
}

void Tracer::leave(Thread& thread, const EventRole& role, const perfdata::Sample& sample) {
  const auto number = read_long(*role.number, sample.raw);
  const auto result = read_long(*role.value, sample.raw);
  if (!number || !result) return;
  TracedCall& call = thread.call;
  // A call that replaces the registers also loses its number, or gets that of execve.
  const bool has_entry =
      thread.state == Thread::State::in_call &&
      (call.number == *number || call.syscall->outcome == Outcome::restored || call.syscall->outcome == Outcome::exec);
  if (!has_entry && *number < 0) return;
  if (!has_entry) begin_call(thread, *number);
  call.has_returned = true;
  call.result = *result;
  call.exit_time = sample.time;
  // What is read now is the memory of the new program.
  if (call.syscall->outcome == Outcome::exec && *result == 0) thread.awaited = 0;
  thread.state = Thread::State::awaits_copies;
  if (!is_chosen(thread)) return;
  if (ThreadTotals* totals = count_event(thread)) totals->by_call[{call.number, call.syscall}].add(call);
}

void Tracer::take_copy(Thread& thread, ByteSpan raw) {
  ByteReader reader(raw);
  const kernel::CopyHeader header{reader.read<uint32_t>(), reader.read<uint16_t>(), reader.read<uint16_t>()};
  const ByteSpan bytes = reader.take(header.size);
  TracedCall& call = thread.call;
  if (!reader.ok() || thread.state == Thread::State::idle || header.call != call.slot ||
      header.argument >= call.arguments.size() || !(thread.awaited >> header.argument & 1)) {
    return;
  }
  const bool is_string = call.syscall->arguments[header.argument].kind <= tracepoints::ArgumentKind::text;
  if (!bytes.empty()) call.set_copy(header.argument, is_string ? text_until_nul(bytes) : as_text(bytes));
  thread.awaited &= ~(1 << header.argument);
  if (thread.awaited == 0 && thread.state == Thread::State::awaits_copies) end_call(thread);
}

// Of two paths, the kernel may fetch either first, so these events serve only the calls that take one.
void Tracer::take_path(Thread& thread, const EventRole& role, ByteSpan raw) {
  if (thread.state != Thread::State::in_call) return;
  TracedCall& call = thread.call;
  constexpr auto path = tracepoints::ArgumentKind::path;
  if (std::ranges::count(call.syscall->arguments, path, &tracepoints::SyscallArgument::kind) != 1) return;
  const size_t index = call.syscall->index_of(path);
  const auto text = role.value->bytes(raw);
  if (text && !text->empty() && !call.copy(index)) call.set_copy(index, text_until_nul(*text));
}

void Tracer::keep_stack(Thread& thread, uint32_t event, const perfdata::Sample& sample,
                        resolve::Resolver& resolver) const {
  const perfdata::Attr& attr = events_[event].attr;
  if (!attr.samples(perfdata::sample_field::callchain) || thread.state == Thread::State::idle) return;
  if (!settings_.shows_lines || !is_chosen(thread)) return;
  thread.stack.clear();
  for (const resolve::FrameId frame : resolver.stack(sample, attr).frames) {
    const bool is_in_kernel = recording_.frames()[frame].mode == perfdata::CpuMode::kernel;
    if (!is_in_kernel || settings_.kernel_frames_of_calls) thread.stack.push_back(frame);
  }
}

void Tracer::end_call(Thread& thread) {
  const TracedCall& call = thread.call;
  thread.state = Thread::State::idle;
  OpenFiles* files = files_of(thread);
  if (settings_.shows_lines && lines_left_ > 0 && is_chosen(thread) && (!settings_.only_failures || call.error()) &&
      call.duration().value_or(0) >= settings_.min_duration && thread.stack.size() >= settings_.min_frames) {
    // If more is known now than the beginning showed, the arguments are shown again.
    const bool only_end = !call.has_entry || thread.copies_if_begun == call.copied;
    lines_.add_call(thread.owner, call, files, only_end ? TraceLines::CallPart::end : TraceLines::CallPart::whole);
    lines_.add_stack(thread.stack, settings_.max_frames);
    --lines_left_;
  }
  if (files && call.has_returned) files->leave(call);
}

// Nothing more will be learned of the thread's call.
void Tracer::give_up_call(Thread& thread) {
  if (thread.state == Thread::State::awaits_copies) end_call(thread);
  if (thread.state == Thread::State::in_call) print_beginning(thread);
  thread.state = Thread::State::idle;
}

void Tracer::print_beginning(Thread& thread) {
  if (!settings_.shows_lines || lines_left_ == 0 || filters_by_outcome()) return;
  if (thread.copies_if_begun || !is_chosen(thread)) return;
  thread.copies_if_begun = thread.call.copied;
  lines_.add_call(thread.owner, thread.call, files_of(thread), TraceLines::CallPart::beginning);
}

// Shows that the latest call began before what is about to be printed.
void Tracer::interrupt_latest_call() {
  if (!latest_caller_) return;
  const auto found = threads_.find(*latest_caller_);
  latest_caller_.reset();
  // One whose copies are on their way is better shown whole, later.
  if (found != threads_.end() && found->second.state == Thread::State::in_call && found->second.awaited == 0) {
    print_beginning(found->second);
  }
}

}  // namespace sonde::features
