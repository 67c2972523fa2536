#include "itrace/trace_samples.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::itrace {

Result<std::shared_ptr<TraceSamples>> TraceSamples::open(const std::string& path,
                                                         const resolve::RecordingOptions& options,
                                                         std::string_view letters, Use use, Notes& notes) {
  auto samples = std::make_shared<TraceSamples>();
  const Result<> started = StoredTrace::read(path, options, notes).and_then([&](std::unique_ptr<StoredTrace> trace) {
    samples->trace_ = std::move(trace);
    return samples->start(letters, use);
  });
  if (started) return samples->writer_ ? samples : nullptr;
  Error error = started.error();
  if (error.what.empty()) error.what = fmt::format("cannot decode the hardware trace of '{}'", path);
  return Failure(std::move(error));
}

Result<> TraceSamples::start(std::string_view letters, Use use) {
  using enum StoredTrace::Kind;
  const bool is_spe = trace_->kind() == arm_spe;
  const bool is_coresight = trace_->kind() == coresight;
  if (trace_->kind() == none) return {};
  if (!is_spe && !is_coresight && trace_->kind() != intel_pt)
    return fail({}, "it is neither Intel PT, CoreSight nor SPE",
                "turn it into samples with perf's own 'inject --itrace'");

  const perfdata::EventTable& events = trace_->recording().metadata().events;
  const uint64_t pmu =
      is_coresight ? trace_->setting(1) >> 32 : trace_->setting(is_spe && trace_->setting_count() > 2 ? 2 : 0);
  const auto traced = std::ranges::find(events.all(), pmu, [](const auto& event) { return event.attr.type; });
  const auto is_identified = [](const auto& event) { return event.attr.samples(perfdata::sample_field::identifier); };
  if (traced == events.all().end() || !std::ranges::all_of(events.all(), is_identified))
    return fail({}, "its events are not described as perf describes them");

  const std::string_view usual = is_spe ? "fmtbaMi" : use == Use::profile ? "ib" : "c";
  choice_ = SONDE_TRY(Choice::parse(letters.empty() ? usual : letters));
  if (is_coresight) choice_.is_period_time = false;  // Its instructions have no time of their own.
  writer_.emplace(events, traced->attr, choice_.skipped);
  Decoders decoders = SONDE_TRY((is_spe         ? decode_arm_spe
                                 : is_coresight ? decode_coresight
                                                : decode_intel_pt)(*trace_, choice_, *writer_));
  for (auto& decoder : decoders) waiting_.emplace(decoder->time(), std::move(decoder));
  return {};
}

Bytes TraceSamples::take_some_before(uint64_t time) {
  constexpr size_t enough_bytes = 1 << 20;
  while (has_any_before(time) && writer_->records().size() < enough_bytes) {
    auto earliest = waiting_.extract(waiting_.begin());
    if (!earliest.mapped()->step()) continue;
    earliest.key() = earliest.mapped()->time();
    waiting_.insert(std::move(earliest));
  }
  return std::exchange(writer_->records(), {});
}

void TraceSamples::explain_gaps(Notes& notes) const {
  if (trace_->losses() > 0) {
    notes.warn({"the trace has " + counted(trace_->losses(), "hole"), "the recorder's buffer was full",
                "record with a larger one, as in -m,64M"});
  }
  for (const auto& [why, count] : writer_->gaps()) {
    notes.warn(
        {"the trace could not be followed in " + counted(count, "place"), printable(why),
         why.ends_with("at hand") ? "point --symfs at the recorded machine's files, or record with --kcore" : ""});
  }
}

}  // namespace sonde::itrace
