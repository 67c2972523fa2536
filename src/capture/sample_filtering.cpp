// --filter on events that the kernel cannot filter: their samples are dropped as they leave the rings.
#include <fmt/format.h>

#include "base/byte_writer.h"
#include "base/text.h"
#include "capture/live_run.h"
#include "events/sample_condition.h"

namespace sonde::capture {
namespace {

class SampleFilteringFeature : public CaptureFeature, stream::RecordSink {
 public:
  Result<std::vector<perfdata::Event>> change_events(LiveRun& run, const perfdata::EventTable&) override {
    for (uint32_t index = 0; const events::OpenedEvent& event : run.session().opened().events) {
      ++index;
      if (event.sample_filter.empty()) continue;
      auto condition = events::SampleCondition::parse(event.sample_filter, event.attr);
      if (!condition) {
        condition.error().what = fmt::format("cannot filter {}", printable(event.name));
        return Failure(condition.error());
      }
      conditions_.emplace(index - 1, *std::move(condition));
    }
    return {};
  }

  stream::RecordSink& add_stage(LiveRun&, const StageSlot& slot) override {
    events_ = &slot.input;
    next_ = &slot.next;
    return conditions_.empty() ? slot.next : *this;
  }

 private:
  Result<> write(const stream::Chunk& chunk) override {
    Bytes kept;
    perfdata::for_each_record(*chunk, [&](perfdata::Record record) {
      if (record.type() != perfdata::RecordType::sample || is_wanted(record)) ByteWriter(kept).append(record.bytes());
    });
    return next_->send(std::move(kept));
  }
  Result<> end_round(double backlog) override { return next_->end_round(backlog); }
  Result<> finish() override { return next_->finish(); }

  bool is_wanted(perfdata::Record record) const {
    const auto condition = conditions_.find(events_->index_of(record));
    perfdata::Sample sample;
    return condition == conditions_.end() || !events_->layout(condition->first).decode(record, sample) ||
           condition->second.is_met_by(sample);
  }

  std::map<uint32_t, events::SampleCondition> conditions_;  // By event.
  const perfdata::EventTable* events_ = nullptr;
  stream::RecordSink* next_ = nullptr;
};

}  // namespace

std::unique_ptr<CaptureFeature> make_sample_filtering_feature() { return std::make_unique<SampleFilteringFeature>(); }

}  // namespace sonde::capture
