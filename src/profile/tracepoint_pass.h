// A pass in the order of time, for commands that follow a few tracepoints by their fields.
#pragma once
#include "resolve/recording.h"
#include "resolve/sample_filter.h"
#include "tracepoints/formats.h"

namespace sonde::profile {

// Fields go by their place in the list that TracepointPass::on was given. One that is missing is 0, or empty.
struct TracepointHit {
  bool has(size_t field) const { return fields[field] != nullptr; }
  uint64_t number(size_t field) const { return has(field) ? fields[field]->number(sample.raw).value_or(0) : 0; }
  int32_t int32(size_t field) const { return static_cast<int32_t>(number(field)); }
  std::string_view text(size_t field) const {  // Not yet printable.
    return has(field) ? text_until_nul(fields[field]->bytes(sample.raw).value_or(ByteSpan())) : std::string_view();
  }
  resolve::Resolver& resolver() const {
    worker.resolver.enter(sample.pid, sample.tid, moment);
    return worker.resolver;
  }
  std::span<const resolve::FrameId> stack(size_t most = SIZE_MAX) const {
    return resolver().stack(sample, attr, most).frames;
  }
  resolve::FrameId kernel_frame(uint64_t address) const {
    return resolver().frame_at(RuntimeAddress{address}, perfdata::CpuMode::kernel);
  }

  const perfdata::Sample& sample;
  const perfdata::Attr& attr;
  std::span<const tracepoints::Field* const> fields;
  resolve::Worker& worker;
  resolve::Moment moment;
};

class TracepointPass {
 public:
  using Handler = std::function<void(const TracepointHit&)>;

  TracepointPass(resolve::Recording& recording, Notes& notes);

  // `name` is as in "irq:softirq_entry", and `fields` as in "ptr,node?", where a ? marks one that some kernels lack.
  // False if the recording has no such event with those fields.
  bool on(std::string_view name, std::string_view fields, const Handler& handler);
  // Called where records were lost, so that what had begun is not paired with a later end.
  void on_loss(std::function<void()> handler) { on_loss_ = std::move(handler); }
  Result<> run(const resolve::FilterOptions& filter = {});
  void take(const perfdata::OrderedRecord& record, resolve::Worker& worker,
            const resolve::SampleFilter& filter) const;  // In place of run().

  // What the tracepoint's print format calls the values or the flags of a field, in the format's order.
  std::vector<std::pair<uint64_t, std::string>> value_names(std::string_view name, std::string_view field,
                                                            size_t skipped_tables = 0) const;
  uint64_t page_size() const { return formats_.machine().page_size; }
  // Printable. The address itself if it has no name.
  std::string function_name(resolve::FrameId frame, bool with_offset = false) const;

 private:
  struct Listener {
    std::vector<const tracepoints::Field*> fields;
    Handler handler;
  };
  const tracepoints::Tracepoint* tracepoint_of(uint32_t event, std::string_view name) const;

  resolve::Recording& recording_;
  tracepoints::Formats formats_;
  std::vector<Listener> listeners_;  // By event.
  std::function<void()> on_loss_;
};

}  // namespace sonde::profile
