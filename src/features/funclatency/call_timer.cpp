#include "features/funclatency/call_timer.h"

#include <link.h>
#include <unistd.h>

#include <fmt/format.h>

#include "base/text.h"
#include "capture/added_event.h"
#include "kernel/function_probers.h"

// Empty functions, whose first instruction the kernel emulates or steps over.
extern "C" const char sonde_emulated_stub[], sonde_stepped_stub[], sonde_stubs_return[];
asm(R"(
  .pushsection .text
  .p2align 4
  .globl sonde_emulated_stub, sonde_stepped_stub, sonde_stubs_return
  .hidden sonde_emulated_stub, sonde_stepped_stub, sonde_stubs_return
sonde_stepped_stub:
)"
#ifdef __aarch64__
    "  mov x9, x9\nsonde_emulated_stub:\n  b sonde_stubs_return\n"
#else
    "  mov %eax, %eax\nsonde_emulated_stub:\n  jmp sonde_stubs_return\n"
#endif
    R"(
sonde_stubs_return:
  ret
  .popsection
)");

namespace sonde::features {
namespace {

constexpr std::string_view swap_guard_name = "keeps-events-apart";
constexpr const char *entry_program = "sonde_enter_call", *exit_program = "sonde_leave_call";

uint64_t offset_in_own_file(const char* code) {
  auto offset = reinterpret_cast<uint64_t>(code);
  const auto look_in_program = [](dl_phdr_info* program, size_t, void* wanted) {
    uint64_t& address = *static_cast<uint64_t*>(wanted);
    for (const Elf64_Phdr& segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
      const uint64_t within = address - program->dlpi_addr - segment.p_vaddr;
      if (segment.p_type != PT_LOAD || within >= segment.p_filesz) continue;
      address = segment.p_offset + within;
      break;
    }
    return 1;
  };
  ::dl_iterate_phdr(look_in_program, &offset);
  return offset;
}

// The sanitizer looks for a mark before a function that is called through a pointer.
__attribute__((no_sanitize("undefined"))) void call_stub(const char* stub) {
  reinterpret_cast<void (*)()>(const_cast<char*>(stub))();
}

Result<CallCounts> read_call_counts(kernel::BpfObject& object, uint32_t function) {
  CallTotals totals{};
  SONDE_TRY(
      object.look_up("sonde_totals", kernel::value_bytes(function), std::as_writable_bytes(std::span(&totals, 1))));
  CallCounts counts{totals.calls, totals.nanoseconds, totals.longest};
  for (uint32_t bucket = 0; bucket < latency_bucket_count; ++bucket)
    counts.times.add_to_bucket(bucket, totals.buckets[bucket]);
  counts.calls = std::max(counts.calls, counts.times.count());  // They are not read at one moment.
  return counts;
}

// Times an empty function of our own, under probes of the same kinds.
Result<uint64_t> measure_bias(kernel::Kernel& kernel, bool entry_is_stepped, bool has_return_probe, Notes& notes) {
  constexpr int calls = 1000;
  const auto object = SONDE_TRY(kernel::load_call_timer(kernel, {.function_count = 1}, notes));
  const char* const stub = entry_is_stepped ? sonde_stepped_stub : sonde_emulated_stub;
  const auto cookie = std::bit_cast<uint64_t>(
      CallProbeCookie{.key = by_stack, .has_returned = has_return_probe, .keeps_no_calls = true});
  const std::string path = "/proc/self/exe";
  SONDE_TRY(object->attach_uprobe(
      exit_program,
      {::getpid(), path, offset_in_own_file(has_return_probe ? stub : sonde_stubs_return), has_return_probe}, cookie));
  SONDE_TRY(object->attach_uprobe(entry_program, {::getpid(), path, offset_in_own_file(stub)}, cookie));
  for (int call = 0; call < calls; ++call) call_stub(stub);
  return SONDE_TRY(read_call_counts(*object, 0)).percentile(50);
}

}  // namespace

CallCounts CallCounts::since(const CallCounts& earlier) const {
  CallCounts added{calls - std::min(calls, earlier.calls), total_time - earlier.total_time};
  for (const auto& [bucket, count] : times.buckets()) {
    const auto before = earlier.times.buckets().find(bucket);
    added.times.add_to_bucket(bucket, count - (before == earlier.times.buckets().end() ? 0 : before->second));
  }
  if (added.times.count() != 0)
    added.longest = longest != earlier.longest ? longest : std::min(longest, added.times.percentile(100));
  return added;
}

Result<std::unique_ptr<CallTimer>> CallTimer::start(kernel::Kernel& kernel,
                                                    std::span<const probe::TimedFunction> functions,
                                                    uint64_t slow_threshold, uint32_t process_count, Notes& notes) {
  constexpr size_t ring_bytes = 1 << 20;
  using Role = probe::CallProbe::Role;
  auto timer = std::make_unique<CallTimer>();
  std::vector<kernel::DynamicEvent> definitions;
  for (size_t index = 0; index < functions.size(); ++index) {
    const probe::TimedFunction& function = functions[index];
    for (const probe::CallProbe& probe : function.probes) {
      for (const std::string& place : probe.places)
        definitions.push_back({function.file.empty() ? kernel::DynamicKind::kprobe : kernel::DynamicKind::uprobe,
                               probe.role == Role::kernel_return_probe,
                               {},
                               fmt::format("probe{}", timer->probes_.size()),
                               place});
      timer->probes_.push_back({probe.role == Role::entry,
                                {static_cast<__u16>(index), probe.frame_size, static_cast<__u8>(function.key),
                                 probe.role >= Role::after_return, probe.loops_to_entry}});
    }
  }
  timer->object_ = SONDE_TRY(
      kernel::load_call_timer(kernel, {static_cast<uint32_t>(functions.size()), slow_threshold, process_count}, notes));
  timer->ring_ = SONDE_TRY(timer->object_->add_ring("sonde_ring", 0, ring_bytes, sizeof(KeptCall)));
  timer->defined_ = SONDE_TRY(probe::PrivateProbes::define(kernel, std::move(definitions)));
  SONDE_TRY(timer->measure_biases(kernel, functions, notes));
  return timer;
}

Result<> CallTimer::measure_biases(kernel::Kernel& kernel, std::span<const probe::TimedFunction> functions,
                                   Notes& notes) {
  std::map<std::pair<bool, bool>, uint64_t> measured;
  for (const probe::TimedFunction& function : functions) {
    biases_.emplace_back();
    if (function.file.empty()) continue;
    const auto [known, is_new] = measured.try_emplace({function.entry_is_stepped, function.has_return_probe()});
    if (is_new)
      known->second = SONDE_TRY(measure_bias(kernel, function.entry_is_stepped, function.has_return_probe(), notes));
    biases_.back() = known->second;
  }
  return {};
}

void CallTimer::add_events(kernel::Kernel& kernel, events::Plan& plan) const {
  constexpr uint32_t stack_copy = 24 << 10;
  for (const probe::PrivateProbes::Event& event : defined_->events())
    capture::add_event(kernel, {event.name, perfdata::event_type::tracepoint, event.id, true, stack_copy}, plan)
        .sample_type |= perfdata::sample_field::addr;
  // At a switch between related threads, the kernel may only swap their inherited events. If one thread then ends with
  // the other's, that one's probes are removed. Either form of this event keeps it from swapping, the second only with
  // the threads that the run starts with.
  perfdata::Attr& guard = capture::add_event(
      kernel, {swap_guard_name, perfdata::event_type::software, perfdata::software_event::dummy, false}, plan);
  const std::string release = kernel.release();
  std::string_view rest = release;
  const std::array version{parse_unsigned(take_until(rest, '.')).value_or(0),
                           parse_unsigned(rest.substr(0, rest.find_first_of(".-"))).value_or(0)};
  if (version >= std::array<uint64_t, 2>{6, 12}) {
    guard.sample_type |= perfdata::sample_field::read;
  } else {
    guard.inherit = 0;
  }
}

bool CallTimer::is_own_event(const perfdata::Event& event) const {
  if (event.name.starts_with(swap_guard_name)) return true;
  return event.attr.type == perfdata::event_type::tracepoint &&
         std::ranges::count(defined_->events(), event.attr.config, &probe::PrivateProbes::Event::id) > 0;
}

// Exits come first, so that every call that is counted can end.
Result<> CallTimer::attach(capture::LiveRun& run) {
  for (const int pid : run.target().kind == capture::Target::Kind::cpus
                           ? std::set<int>()
                           : run.target().processes(run.kernel(), run.workload_pid()))
    SONDE_TRY(object_->update("sonde_processes", kernel::value_bytes(pid), kernel::value_bytes(uint8_t{1})));
  // A program goes with an event that no child inherits, as the kernel detaches it when any copy of its event closes.
  const capture::Target& target = run.session().target();
  std::vector<kernel::EventTarget> places{{.tid = run.workload_pid()}};
  if (target.kind == capture::Target::Kind::cpus) places = {{.cpu = target.cpus.front()}};
  if (target.kind == capture::Target::Kind::tasks) places.clear();
  for (const capture::Task& task : target.tasks) places.push_back({.tid = task.tid});
  for (const bool is_entry : {false, true}) {
    for (size_t index = 0; index < probes_.size(); ++index) {
      if (probes_[index].is_entry != is_entry) continue;
      const perfdata::Attr attr{
          .type = perfdata::event_type::tracepoint, .config = defined_->events()[index].id, .disabled = 1};
      kernel::SysResult<UniqueFd> event = tl::unexpected(ESRCH);
      for (auto place = places.begin(); !event && place != places.end(); ++place)
        event = run.kernel().open_event(attr, *place);
      if (!event) return fail_errno("cannot open a probe", event.error());
      SONDE_TRY(object_->attach_to_probe(is_entry ? entry_program : exit_program, event->get(),
                                         std::bit_cast<uint64_t>(probes_[index].cookie)));
    }
  }
  return {};
}

std::vector<CallCounts> CallTimer::read_counts() const {
  std::vector<CallCounts> counts(biases_.size());
  for (uint32_t function = 0; function < counts.size(); ++function)
    counts[function] = read_call_counts(*object_, function).value_or(CallCounts());
  return counts;
}

void CallTimer::take_kept_calls(const std::function<void(const KeptCall&)>& take) {
  ring_->drain([&](ByteSpan record) { take(load<KeptCall>(record.data())); });
}

}  // namespace sonde::features
