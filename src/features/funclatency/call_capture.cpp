#include "features/funclatency/call_capture.h"

#include "base/byte_writer.h"

namespace sonde::features {
namespace {

// The first of the features, as the last takes the plan's last events for its own.
class ProbeEventsFeature : public capture::CaptureFeature {
 public:
  explicit ProbeEventsFeature(const CallTimer& timer) : timer_(timer) {}
  void add_events(capture::LiveRun& run, events::Plan& plan) override { timer_.add_events(run.kernel(), plan); }

 private:
  const CallTimer& timer_;
};

// Holds each thread's latest samples until it is known whether a kept call spans them.
class CallStage : public stream::RecordSink {
 public:
  CallStage(CallTimer& timer, std::vector<KeptCall>& kept, const capture::StageSlot& slot)
      : timer_(timer), kept_(kept), slot_(slot) {
    for (const perfdata::Event& event : slot.input.all()) is_exit_.push_back(timer.is_own_event(event));
    call_event_ =
        std::ranges::find(slot.output.all(), call_event_name, &perfdata::Event::name) - slot.output.all().begin();
  }

  Result<> write(const stream::Chunk& chunk) override {
    // Each was sent before its sample was written.
    timer_.take_kept_calls([this](const KeptCall& call) {
      threads_[call.tid].ended_calls.push_back(kept_.size());
      kept_.push_back(call);
    });
    perfdata::for_each_record(*chunk, std::bind_front(&CallStage::take, this));
    return slot_.next.send(std::exchange(out_, {}));
  }
  Result<> end_round(double backlog) override { return slot_.next.end_round(backlog); }
  Result<> finish() override { return slot_.next.finish(); }

 private:
  struct RecentSamples {
    std::deque<std::pair<uint64_t, Bytes>> by_time;
    std::deque<size_t> ended_calls;
  };

  void take(perfdata::Record record) {
    const uint32_t event = slot_.input.index_of(record);
    perfdata::Sample sample;
    if (record.type() != perfdata::RecordType::sample) {
      if (record.type() == perfdata::RecordType::exit) forget(slot_.input.layout(0).origin_of(record).tid);
      return ByteWriter(out_).append(record.bytes());
    }
    if (event >= is_exit_.size() || !slot_.input.layout(event).decode(record, sample)) return;
    RecentSamples& thread = threads_[sample.tid];
    if (is_exit_[event]) return end_calls(thread, sample);
    thread.by_time.emplace_back(sample.time, Bytes(record.bytes().begin(), record.bytes().end()));
    held_bytes_ += record.size();
    constexpr size_t max_held_bytes = 64 << 20;
    if (held_bytes_ < max_held_bytes) return;
    for (auto& [tid, other] : threads_) drop_oldest(other, (other.by_time.size() + 1) / 2);
  }

  void drop_oldest(RecentSamples& thread, size_t count) {
    for (; count > 0; --count, thread.by_time.pop_front()) held_bytes_ -= thread.by_time.front().second.size();
  }

  void forget(int32_t tid) {
    if (auto gone = threads_.extract(tid)) drop_oldest(gone.mapped(), gone.mapped().by_time.size());
  }

  // The sample is of the last of them. Those of any others were lost.
  void end_calls(RecentSamples& thread, perfdata::Sample& sample) {
    std::optional<size_t> last;
    for (; !thread.ended_calls.empty() && kept_[thread.ended_calls.front()].end <= sample.time;
         thread.ended_calls.pop_front()) {
      last = thread.ended_calls.front();
      const auto first =
          std::ranges::upper_bound(thread.by_time, kept_[*last].start, {}, &std::pair<uint64_t, Bytes>::first);
      for (auto each = first; each != thread.by_time.end(); ++each) {
        ByteWriter(out_).append(each->second);
        held_bytes_ -= each->second.size();
      }
      thread.by_time.erase(first, thread.by_time.end());
    }
    if (!last) return;
    sample.id = slot_.output[call_event_].ids.front();
    sample.time = kept_[*last].end;
    sample.period = kept_[*last].end - kept_[*last].start;
    sample.addr = *last;
    slot_.output.layout(call_event_).encode(sample, out_);
  }

  CallTimer& timer_;
  std::vector<KeptCall>& kept_;
  capture::StageSlot slot_;
  std::vector<bool> is_exit_;  // By event. Entries have no samples.
  uint32_t call_event_ = 0;
  absl::flat_hash_map<int32_t, RecentSamples> threads_;
  size_t held_bytes_ = 0;
  Bytes out_;
};

class KeptCallsFeature : public capture::CaptureFeature {
 public:
  KeptCallsFeature(CallTimer& timer, CapturedCalls& captured, std::function<void(bool)> on_change)
      : timer_(timer), captured_(captured), on_change_(std::move(on_change)) {}

  // The first probe's event stands for all of them.
  Result<std::vector<perfdata::Event>> change_events(capture::LiveRun& run,
                                                     const perfdata::EventTable& input) override {
    SONDE_TRY(timer_.attach(run));
    std::vector<perfdata::Event> events;
    std::optional<perfdata::Event> calls;
    for (const perfdata::Event& event : input.all()) {
      if (!timer_.is_own_event(event)) {
        events.push_back(event);
      } else if (calls) {
        calls->ids.insert(calls->ids.end(), event.ids.begin(), event.ids.end());
      } else {
        calls = event;
      }
    }
    if (!calls) return fail("cannot time calls", "the kernel did not open the probes");
    calls->name = call_event_name;
    calls->attr.type = perfdata::event_type::software;
    calls->attr.config = perfdata::software_event::bpf_output;
    events.push_back(*std::move(calls));
    return events;
  }

  stream::RecordSink& add_stage(capture::LiveRun&, const capture::StageSlot& slot) override {
    return stage_.emplace(timer_, captured_.kept, slot);
  }

  void set_sampling(bool on) override {
    if (!on) captured_.counts = timer_.read_counts();
    on_change_(on);
  }

  void explain(capture::LiveRun&, capture::RunTotals& totals) override { totals.has_explained_silence = true; }

 private:
  CallTimer& timer_;
  CapturedCalls& captured_;
  std::function<void(bool)> on_change_;
  std::optional<CallStage> stage_;
};

}  // namespace

void add_call_capture(CallTimer& timer, CapturedCalls& captured, std::function<void(bool is_on)> on_change,
                      capture::CaptureFeatures& features) {
  features.insert(features.begin(), std::make_unique<ProbeEventsFeature>(timer));
  features.push_back(std::make_unique<KeptCallsFeature>(timer, captured, std::move(on_change)));
}

}  // namespace sonde::features
