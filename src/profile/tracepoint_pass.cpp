#include "profile/tracepoint_pass.h"

#include <fmt/format.h>

#include "base/text.h"
#include "profile/ordered_pass.h"
#include "tracepoints/value_names.h"

namespace sonde::profile {

TracepointPass::TracepointPass(resolve::Recording& recording, Notes& notes)
    : recording_(recording),
      formats_(recording.metadata().features.bytes(perfdata::Feature::tracing_data), notes),
      listeners_(recording.metadata().events.size()) {}

const tracepoints::Tracepoint* TracepointPass::tracepoint_of(uint32_t event, std::string_view name) const {
  const perfdata::Attr& attr = recording_.metadata().events[event].attr;
  if (attr.type != perfdata::event_type::tracepoint || !attr.samples(perfdata::sample_field::raw)) return nullptr;
  const tracepoints::Tracepoint* tracepoint = formats_.find(attr.config);
  return tracepoint && tracepoint->name == name ? tracepoint : nullptr;
}

bool TracepointPass::on(std::string_view name, std::string_view fields, const Handler& handler) {
  bool is_found = false;
  for (uint32_t event = 0; event < listeners_.size(); ++event) {
    const tracepoints::Tracepoint* tracepoint = tracepoint_of(event, name);
    if (!tracepoint) continue;
    Listener listener{.handler = handler};
    for (const std::string_view field : split_list(fields)) {
      listener.fields.push_back(tracepoint->field(field.substr(0, field.find('?'))));
      if (!listener.fields.back() && !field.ends_with('?')) return false;
    }
    listeners_[event] = std::move(listener);
    is_found = true;
  }
  return is_found;
}

Result<> TracepointPass::run(const resolve::FilterOptions& options) {
  const auto filter = SONDE_TRY(resolve::SampleFilter::make(options, recording_.metadata()));
  const auto visit = [&](const perfdata::OrderedRecord& record, resolve::Worker& worker) {
    take(record, worker, filter);
  };
  return visit_in_order(recording_, visit, [] { return true; });
}

void TracepointPass::take(const perfdata::OrderedRecord& record, resolve::Worker& worker,
                          const resolve::SampleFilter& filter) const {
  if (record.record.type() == perfdata::RecordType::lost && on_loss_) on_loss_();
  if (record.event >= listeners_.size() || !listeners_[record.event].handler) return;
  const Listener& listener = listeners_[record.event];
  worker.decoder.for_each_sample(record, [&](uint32_t event, const perfdata::Sample& sample) {
    if (event != record.event || !filter.in_scope(sample)) return;
    listener.handler({sample, recording_.metadata().events[event].attr, listener.fields, worker, record.order});
  });
}

std::vector<std::pair<uint64_t, std::string>> TracepointPass::value_names(std::string_view name, std::string_view field,
                                                                          size_t skipped_tables) const {
  for (uint32_t event = 0; event < listeners_.size(); ++event) {
    const tracepoints::Tracepoint* tracepoint = tracepoint_of(event, name);
    if (!tracepoint) continue;
    for (tracepoints::ValueNames& table : find_value_names(*tracepoint, formats_.machine())) {
      if (table.field == field && skipped_tables-- == 0) return std::move(table.names);
    }
    break;
  }
  return {};
}

std::string TracepointPass::function_name(resolve::FrameId frame, bool with_offset) const {
  const FileOffset offset = recording_.frames()[frame].offset;
  const resolve::Function* function = recording_.frames().function(frame);
  if (!function || !function->has_name()) return fmt::format("{:#x}", raw(offset));
  return with_offset ? fmt::format("{}+{:x}", function->name(), offset - function->identity().offset)
                     : function->name();
}

}  // namespace sonde::profile
