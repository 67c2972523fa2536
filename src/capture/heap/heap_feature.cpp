// --heap. Allocations join the stream beside the kernel's samples, with copies of their stacks, and are unwound like
// those.
#include "base/text.h"
#include "capture/added_event.h"
#include "capture/heap/heap_source.h"
#include "cli/quantities.h"

namespace sonde::capture {
namespace {

Result<uint64_t> parse_heap_interval(std::string_view text) {
  constexpr uint64_t most = 1 << 30;
  if (trim(text).empty()) return usual_heap_interval;
  const uint64_t bytes = parse_unsigned(trim(text)).value_or(cli::parse_bytes(text).value_or(0));
  if (bytes != 0 && bytes <= most) return bytes;
  return cli::bad_value(
      "it is not a size from 1 byte to 1G",
      "give the bytes for each sample, such as 16K; live, peak and allocated are chosen in 'sonde report'");
}

class HeapFeature : public CaptureFeature, stream::RecordSink {
 public:
  cli::OptionTable options(LiveOptions& options) override {
    return {{0, "heap=BYTES",
             cli::parsed_into(&options.heap_interval, parse_heap_interval, cli::Action::Takes::attached_value),
             "Also sample allocations, one for each 64K or so many bytes; implies -g"}};
  }

  Result<bool> prepare(LiveRun& run) override {
    LiveOptions& options = run.options();
    if (!options.heap_interval) return false;
    interval_ = *options.heap_interval;
    if (run.target().kind == Target::Kind::cpus || run.target().cpus_chosen || options.target.user)
      return fail_usage("--heap needs a command or -p", "it goes into each process's allocator");
    events::Sampling& sampling = options.session.sampling;
    if (sampling.clock_id.value_or(CLOCK_MONOTONIC) != CLOCK_MONOTONIC ||
        (sampling.without_fields & perfdata::sample_field::time))
      return fail_usage("--heap needs the samples' times, by the monotonic clock", {},
                        "leave out -k and --no-timestamp");
    if (!run.target().inherit || options.session.per_thread)
      return fail_usage("--heap needs whole processes", "one thread may free what another has allocated",
                        "leave out -t, -i and --per-thread");
    sampling.clock_id = CLOCK_MONOTONIC;
    options.stacks.is_wanted = options.needs_order = true;
    if (options.dry_run) return true;
    source_ = SONDE_TRY(
        (run.target().kind == Target::Kind::workload ? make_preloaded_source : make_probed_source)(run, interval_));
    options.session.sources.emplace_back(std::bind_front(&HeapSource::drain, source_.get()));
    return true;
  }

  void prepare_workload(WorkloadOptions& workload) override { source_->prepare_workload(workload); }

  // They never fire, and only lend the samples their ids.
  void add_events(LiveRun& run, events::Plan& plan) override {
    for (const std::string_view name : perfdata::heap_event_names) {
      perfdata::Attr& attr = add_event(
          run.kernel(), {name, perfdata::event_type::software, perfdata::software_event::dummy, true, sizeof(uint64_t)},
          plan);
      attr.exclude_kernel = attr.exclude_hv = 1;
      attr.sample_type |= perfdata::sample_field::addr | perfdata::sample_field::weight;
      attr.sample_regs_user = heap_registers;
    }
  }

  Result<std::vector<perfdata::Event>> change_events(LiveRun&, const perfdata::EventTable& input) override {
    std::vector<perfdata::Event> events = input.all();
    for (perfdata::Event& event : events) {
      if (!perfdata::heap_view_of(event)) continue;
      event.attr.config = perfdata::software_event::bpf_output;
      event.attr.sample_period = interval_;
    }
    return events;
  }

  stream::RecordSink& add_stage(LiveRun& run, const StageSlot& slot) override {
    source_->start(run.session().events(), run.options().session.fits_stack_copies ? &run.deep_stacks() : nullptr);
    slot_.emplace(slot);
    return *this;
  }

  void set_sampling(bool on) override { source_->set_sampling(on); }
  void explain(LiveRun&, RunTotals&) override { source_->explain(); }

 private:
  Result<> write(const stream::Chunk& chunk) override {
    perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
      if (record.type() != perfdata::RecordType::comm) return;
      const auto decoded = perfdata::decode_side_band(record, slot_->input.layout(0));
      if (const auto* comm = decoded ? std::get_if<perfdata::CommRecord>(&*decoded) : nullptr; comm && comm->is_exec)
        source_->note_exec(*comm);
    });
    return slot_->next.write(chunk);
  }
  Result<> end_round(double backlog) override {
    source_->note_round();
    return slot_->next.end_round(backlog);
  }
  Result<> finish() override { return slot_->next.finish(); }

  uint64_t interval_ = 0;
  std::unique_ptr<HeapSource> source_;
  std::optional<StageSlot> slot_;
};

}  // namespace

std::unique_ptr<CaptureFeature> make_heap_feature() { return std::make_unique<HeapFeature>(); }

}  // namespace sonde::capture
