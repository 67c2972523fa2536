// The samples that a recording's hardware trace stands for, in the order of time, made as they are asked for.
#pragma once
#include "itrace/decoder.h"

namespace sonde::itrace {

class TraceSamples {
 public:
  // `letters` is the value of --itrace. Where it is empty, the trace gives what is usual for a profile or a listing.
  // Null if the recording has no trace.
  enum class Use { profile, listing };
  static Result<std::shared_ptr<TraceSamples>> open(const std::string& path, const resolve::RecordingOptions& options,
                                                    std::string_view letters, Use use, Notes& notes);

  const std::vector<perfdata::Event>& events() const { return writer_->events(); }  // To add to the recording's.
  uint32_t pmu_type() const { return writer_->traced().type; }
  bool has_any_before(uint64_t time) const { return !waiting_.empty() && waiting_.begin()->first < time; }
  Bytes take_some_before(uint64_t time);
  void explain_gaps(Notes& notes) const;

 private:
  Result<> start(std::string_view letters, Use use);

  std::unique_ptr<StoredTrace> trace_;
  Choice choice_;
  std::optional<SampleWriter> writer_;
  std::multimap<uint64_t, std::unique_ptr<Decoder>> waiting_;  // By their time.
};

}  // namespace sonde::itrace
