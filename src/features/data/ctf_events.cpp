#include "features/data/ctf_events.h"

#include "profile/ordered_pass.h"
#include "text/record_text.h"
#include "tracepoints/formats.h"

namespace sonde::features {
namespace {

// One description of an event serves twice: the first time it also gives the declaration.
class CtfEvent {
 public:
  template <std::integral T>
  void number(std::string_view name, T value, bool is_hex = false) {
    note(name, {.size = sizeof(T), .is_signed = std::is_signed_v<T>, .is_hex = is_hex});
    ByteWriter(bytes_).write<T>(value);
  }
  void text(std::string_view name, std::string_view value) {
    note(name, {.kind = CtfField::Kind::text});
    ByteWriter(bytes_).write_padded_string(value, 1);
  }
  void sequence(std::string_view name, ByteSpan items, uint32_t item_size, ByteOrder order = ByteOrder::native) {
    note(name, {.kind = CtfField::Kind::sequence, .size = item_size, .is_hex = true});
    ByteWriter out(bytes_);
    out.write<uint32_t>(items.size() / item_size);
    for (; items.size() >= item_size; items = items.subspan(item_size)) {
      out.append(items.first(item_size));
      if (order == ByteOrder::swapped) std::reverse(bytes_.end() - item_size, bytes_.end());
    }
  }

  Result<> send(CtfWriter& writer, std::string_view name, const perfdata::Origin& origin) {
    if (!id_) id_ = writer.declare(name, fields_);
    Result<> added = writer.add(*id_, origin.cpu, origin.time, bytes_);
    bytes_.clear();
    return added;
  }

 private:
  void note(std::string_view name, const CtfField& field) {
    if (!id_) fields_.emplace_back(field).name = name;
  }

  std::optional<uint32_t> id_;
  std::vector<CtfField> fields_;
  Bytes bytes_;
};

void add_ctf_tracepoint(CtfEvent& out, const tracepoints::Tracepoint& tracepoint, ByteSpan raw) {
  ByteReader common(raw, tracepoint.task ? tracepoint.task->order : ByteOrder::native);
  out.number("common_type", common.read<uint16_t>());
  out.number("common_flags", common.read<uint8_t>());
  out.number("common_preempt_count", common.read<uint8_t>());
  out.number("common_pid", common.read<int32_t>());
  for (const tracepoints::Field& field : tracepoint.fields) {
    const auto is_width = [](uint32_t size) { return size <= 8 && std::has_single_bit(size); };
    const ByteSpan bytes = field.bytes(raw).value_or(ByteSpan());
    if (field.is_text) {
      out.text(field.name, text_until_nul(bytes));
    } else if (field.is_array || !is_width(field.size)) {
      out.sequence(field.name, bytes, is_width(field.element_size) ? field.element_size : 1, field.order);
    } else if (field.is_signed) {
      out.number(field.name, field.with_sign(field.number(raw).value_or(0)));
    } else {
      out.number(field.name, field.number(raw).value_or(0), field.is_hex);
    }
  }
}

void add_ctf_sample(CtfEvent& out, const perfdata::Sample& sample, const perfdata::Attr& attr) {
  namespace field = perfdata::sample_field;
  if (attr.samples(field::ip)) out.number("perf_ip", sample.ip, true);
  if (attr.samples(field::tid)) {
    out.number("perf_tid", sample.tid);
    out.number("perf_pid", sample.pid);
  }
  if (attr.samples(field::id | field::identifier)) out.number("perf_id", sample.id);
  if (attr.samples(field::stream_id)) out.number("perf_stream_id", sample.stream_id);
  out.number("perf_period", sample.period);
  if (attr.samples(field::weight | field::weight_struct)) out.number("perf_weight", sample.weight);
  if (attr.samples(field::data_src)) out.number("perf_data_src", sample.data_src);
  if (attr.samples(field::transaction)) out.number("perf_transaction", sample.transaction);
  if (attr.samples(field::callchain)) out.sequence("perf_callchain", sample.callchain.bytes(), sizeof(uint64_t));
}

class CtfConverter {
 public:
  CtfConverter(CtfWriter& writer, const perfdata::Metadata& metadata, Notes& notes)
      : writer_(writer),
        events_(metadata.events),
        formats_(metadata.features.bytes(perfdata::Feature::tracing_data), notes),
        by_event_(events_.size()) {}

  Result<> add_sample(uint32_t index, const perfdata::Sample& sample) {
    const perfdata::Event& event = events_[index];
    add_ctf_sample(by_event_[index], sample, event.attr);
    const bool is_tracepoint = event.attr.type == perfdata::event_type::tracepoint;
    if (const auto* tracepoint = is_tracepoint ? formats_.find(event.attr.config) : nullptr)
      add_ctf_tracepoint(by_event_[index], *tracepoint, sample.raw);
    return by_event_[index].send(writer_, event.name, sample);
  }

  Result<> add_task_record(perfdata::Record record) {
    const perfdata::SampleLayout& layout = text::layout_of(record, events_);
    const std::optional<perfdata::SideBand> decoded = perfdata::decode_side_band(record, layout);
    if (!decoded) return {};
    const auto begin = [&](const auto& about) -> CtfEvent& {
      CtfEvent& out = by_record_[record.type()];
      out.number("pid", about.pid);
      out.number("tid", about.tid);
      return out;
    };
    if (const auto* comm = std::get_if<perfdata::CommRecord>(&*decoded)) {
      CtfEvent& out = begin(*comm);
      out.text("comm", comm->name);
      return out.send(writer_, "perf_comm", layout.origin_of(record));
    }
    if (const auto* task = std::get_if<perfdata::TaskRecord>(&*decoded)) {
      CtfEvent& out = begin(*task);
      out.number("ppid", task->parent_pid);
      out.number("ptid", task->parent_tid);
      out.number("time", task->time);
      return out.send(writer_, task->is_exit ? "perf_exit" : "perf_fork", layout.origin_of(record));
    }
    const auto* mmap = std::get_if<perfdata::MmapRecord>(&*decoded);
    if (!mmap) return {};
    CtfEvent& out = begin(*mmap);
    out.number("start", mmap->start, true);
    out.text("filename", mmap->path);
    return out.send(writer_, mmap->has_details ? "perf_mmap2" : "perf_mmap", layout.origin_of(record));
  }

 private:
  CtfWriter& writer_;
  const perfdata::EventTable& events_;
  tracepoints::Formats formats_;
  std::vector<CtfEvent> by_event_;
  std::map<perfdata::RecordType, CtfEvent> by_record_;
};

}  // namespace

Result<uint64_t> write_ctf(CtfWriter& writer, resolve::Recording& recording, const resolve::SampleFilter& filter,
                           CtfChoice choice, Notes& notes) {
  using perfdata::Feature;
  const perfdata::Features& features = recording.metadata().features;
  const uint64_t clock_offset = choice.time_of_day ? SONDE_TRY(features.time_of_day_offset()) : 0;
  CtfConverter converter(writer, recording.metadata(), notes);
  uint64_t samples = 0;
  Result<> written;
  const auto visit = [&](const perfdata::OrderedRecord& record, resolve::Worker& worker) {
    if (written && choice.with_tasks) written = converter.add_task_record(record.record);
    worker.decoder.for_each_sample(record, [&](uint32_t event, const perfdata::Sample& sample) {
      if (!written || !filter.in_scope(sample)) return;
      written = converter.add_sample(event, sample);
      ++samples;
    });
  };
  SONDE_TRY(profile::visit_in_order(recording, visit, [&] { return written.has_value(); }));
  SONDE_TRY(written);
  // Trace Compass tells a kernel trace of perf's by the last two.
  SONDE_TRY(writer.finish({{"host", features.text(Feature::hostname)},
                           {"sysname", "Linux"},
                           {"release", features.text(Feature::os_release)},
                           {"version", features.text(Feature::version)},
                           {"machine", features.text(Feature::arch)},
                           {"domain", "kernel"},
                           {"tracer_name", "perf"}},
                          clock_offset));
  return samples;
}

}  // namespace sonde::features
