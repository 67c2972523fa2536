// Allocations of running processes, from uprobes. Every call of the allocator then traps into the kernel.
#include <fmt/format.h>

#include "base/text.h"
#include "capture/heap/heap_source.h"
#include "capture/stacks/sample_ring.h"
#include "cli/quantity_text.h"
#include "kernel/function_probers.h"
#include "kernel/stack_copier.h"
#include "probe/code/return_address.h"
#include "probe/loaded_files.h"
#include "probe/workspace.h"

namespace sonde::capture {
namespace {

// Releases come first, so that no block is sampled whose release would be missed.
constexpr std::pair<std::string_view, HeapCall> probed_heap_functions[] = {
    {"free", call_of_free},         {"sdallocx", call_of_free},
    {"dallocx", call_of_free},      {"_ZdlPv", call_of_free},
    {"_ZdaPv", call_of_free},       {"_ZdlPvm", call_of_free},
    {"_ZdaPvm", call_of_free},      {"munmap", call_of_munmap},
    {"malloc", call_of_malloc},     {"mallocx", call_of_malloc},
    {"_Znwm", call_of_malloc},      {"_Znam", call_of_malloc},
    {"calloc", call_of_calloc},     {"realloc", call_of_realloc},
    {"rallocx", call_of_realloc},   {"aligned_alloc", call_of_memalign},
    {"memalign", call_of_memalign}, {"posix_memalign", call_of_posix_memalign},
    {"mmap", call_of_mmap}};

struct HeapProbe {
  kernel::Uprobe place;
  HeapCall call;
};

// The allocator is the first file that has a malloc, and the C library the last.
Result<std::vector<HeapProbe>> find_heap_probes(LiveRun& run, int pid) {
  const std::string what = fmt::format("cannot see the allocations of process {}", pid);
  probe::Workspace workspace(
      {.search = {.buildid_dir = run.host().buildid_dir}, .namespace_pid = pid, .download_others = false}, run.kernel(),
      run.notes());
  std::vector<probe::Target*> files;
  for (const std::string& path : SONDE_TRY(probe::list_loaded_files(run.kernel(), pid))) {
    if (probe::has_function(path, pid, probe::NamePattern("malloc")) && !base_name(path).starts_with("ld-linux"))
      files.push_back(SONDE_TRY(workspace.open({probe::TargetKind::program, path})));
  }
  std::erase_if(files, [](const probe::Target* file) { return !file->symbol_named("malloc"); });
  std::ranges::stable_partition(files, [](const probe::Target* file) {
    return !base_name(file->name()).starts_with("libc.") && !base_name(file->name()).starts_with("libc-");
  });
  if (files.empty())
    return fail(what, "it has no function called malloc, as it is written in Go, or is statically linked and stripped",
                "'sonde record -g -e page-faults' shows where it first touches memory");
  if (!files.front()->code()->is_64_bit()) return fail(what, "it is a 32-bit program");
  // A library that only happens to be loaded, such as the standard one of C++, calls malloc and is seen there.
  const bool is_own_allocator = files.size() > 1 && base_name(files.front()->name()).starts_with("lib");
  std::vector<HeapProbe> probes;
  for (const auto& [name, call] : probed_heap_functions) {
    const probe::Target& file = call == call_of_mmap || call == call_of_munmap ? *files.back() : *files.front();
    const probe::TargetSymbol* symbol = name.starts_with("_Z") && !is_own_allocator ? nullptr : file.symbol_named(name);
    const auto offset = symbol && !symbol->is_indirect ? file.code()->file_offset(symbol->address) : std::nullopt;
    const auto is_alias = [&](const HeapProbe& probe) {
      return probe.place.path == file.name() && probe.place.offset == raw(*offset);
    };
    if (offset && std::ranges::none_of(probes, is_alias)) probes.push_back({{pid, file.name(), raw(*offset)}, call});
  }
  return probes;
}

class ProbedSource : public HeapSource {
 public:
  explicit ProbedSource(LiveRun& run) : run_(run) {}

  Result<> attach(uint64_t interval) {
    std::vector<HeapProbe> probes;
    for (const int pid : run_.target().processes(run_.kernel(), 0)) {
      SONDE_TRY(check_survives_return_probes(pid));
      std::ranges::move(SONDE_TRY(find_heap_probes(run_, pid)), std::back_inserter(probes));
    }
    object_ = SONDE_TRY(kernel::load_heap_prober(run_.kernel(), interval, run_.notes()));
    ring_ =
        SONDE_TRY(SampleRing::add_to(*object_, "sonde_ring", probed_heap_stack_size, [&run = run_] { run.hurry(); }));
    for (HeapProbe& probe : probes) {
      probe.place.is_return = probe.call < call_of_free;
      if (probe.place.is_return) SONDE_TRY(object_->attach_uprobe("sonde_leave_allocator", probe.place, probe.call));
      probe.place.is_return = false;
      SONDE_TRY(object_->attach_uprobe("sonde_enter_allocator", probe.place, probe.call));
    }
    tell_cost();
    return {};
  }

  void start(const perfdata::EventTable& events, DeepStacks* deep_stacks) override {
    encoder_.emplace(events, deep_stacks);
    ring_->drain([](const StackSample&, ByteSpan) {});  // Those are from before the recording.
    lost_before_ = totals().lost;
  }

  void set_sampling(bool on) override {
    (on ? sampling_from_ : sampling_until_) = monotonic_now();
    if (on) sampling_until_ = UINT64_MAX;
  }

  void drain(Bytes& records, bool) override {
    std::vector<uint64_t> registers;
    ring_->drain([&](const StackSample& taken, ByteSpan stack) {
      if (taken.kind == sample_of_release)
        return encoder_->add_release({taken.time, taken.address, taken.size, taken.pid});
      if (taken.time < sampling_from_ || taken.time > sampling_until_) return;
      encoder_->add({taken.pid, taken.tid, taken.time, taken.address, taken.size, taken.period,
                     taken.registers[sampled_program_counter],
                     pick_registers(taken.registers, heap_registers, false, registers), stack});
    });
    encoder_->move_to(records);
  }

  void explain() override {
    if (const uint64_t lost = totals().lost - lost_before_)
      run_.notes().warn({fmt::format("lost {} of the heap", counted(lost, "record")),
                         "they came faster than they could be read, so a block that was freed may show as live",
                         "sample less often, as with --heap=4M"});
    if (encoder_->allocations() == 0)
      run_.notes().warn({"no allocation was sampled",
                         "the process allocated too little meanwhile, or not through malloc",
                         "record for longer, or sample more often, as with --heap=1K"});
  }

 private:
  Result<> check_survives_return_probes(int pid) const {
    const std::string status = run_.kernel().read_file(fmt::format("/proc/{}/status", pid)).value_or("");
    if (!probe::filters_return_probes(run_.kernel().release()) || status.find("Seccomp:\t2") == std::string::npos)
      return {};
    return fail(fmt::format("cannot probe process {}", pid),
                "on this kernel, its seccomp filter could kill it at a return probe",
                "start it under 'sonde record --heap'");
  }

  HeapProberTotals totals() const {
    HeapProberTotals totals{};
    std::ignore = object_->look_up("sonde_totals", kernel::value_bytes(uint32_t{0}),
                                   std::as_writable_bytes(std::span(&totals, 1)));
    return totals;
  }

  // A probed call is nearly all traps, and a release has about as many as an allocation.
  void tell_cost() const {
    constexpr std::chrono::milliseconds trial(100);
    constexpr double noticeable_share = 0.1;
    const HeapProberTotals before = totals();
    const uint64_t start = monotonic_now();
    std::this_thread::sleep_for(trial);
    const HeapProberTotals after = totals();
    const auto length = static_cast<double>(monotonic_now() - start),
               allocations = static_cast<double>(after.allocations - before.allocations);
    if (allocations == 0)
      return run_.notes().note(
          "the probes add some microseconds to each allocation and release; none came in a trial of 0.1 s");
    const double each =
        static_cast<double>(after.nanoseconds_in_allocations - before.nanoseconds_in_allocations) / allocations;
    const double calls = allocations + static_cast<double>(after.releases - before.releases),
                 share = each * calls / length;
    const std::string cost = fmt::format("the probes cost about {:.0f}% of a CPU: {} for each of {:.0f} calls a second",
                                         100 * share, duration_text(each), calls * 1e9 / length);
    if (share < noticeable_share) return run_.notes().note(cost);
    run_.notes().warn(
        {cost, {}, "to slow it far less, start it under 'sonde record --heap', or record '-g -e page-faults'"});
  }

  LiveRun& run_;
  std::unique_ptr<SampleRing> ring_;
  std::unique_ptr<kernel::BpfObject> object_;
  std::optional<HeapEncoder> encoder_;
  std::atomic<uint64_t> sampling_from_ = UINT64_MAX, sampling_until_ = UINT64_MAX;
  uint64_t lost_before_ = 0;
};

}  // namespace

Result<std::unique_ptr<HeapSource>> make_probed_source(LiveRun& run, uint64_t interval) {
  if (const Result<> allowed = kernel::check_can_copy_stacks(run.kernel()); !allowed)
    return fail("cannot see the allocations of a running process", allowed.error().summary(),
                allowed.error().remedy + "; or start it under 'sonde record --heap'");
  auto source = std::make_unique<ProbedSource>(run);
  SONDE_TRY(source->attach(interval));
  return source;
}

}  // namespace sonde::capture
