// The Profile message of pprof's profile.proto, compressed with gzip.
#include <libdeflate.h>

#include <cmath>
#include <protozero/pbf_writer.hpp>

#include "features/export/exporters.h"
#include "perfdata/heap_sample.h"

namespace sonde::features {
namespace {

using profile::StackFrame;
using protozero::pbf_writer;

// The numbers of the fields.
struct PprofProfile {
  enum {
    sample_type = 1,
    sample,
    mapping,
    location,
    function,
    string_table,
    time_nanos = 9,
    duration_nanos,
    period_type,
    period,
    comment,
    default_sample_type
  };
};
struct PprofValueType {
  enum { type = 1, unit };
};
struct PprofSample {
  enum { location_id = 1, value, label };
};
struct PprofLabel {
  enum { key = 1, str, num };
};
struct PprofMapping {
  enum {
    id = 1,
    memory_start,
    memory_limit,
    file_offset,
    filename,
    build_id,
    has_functions,
    has_filenames,
    has_line_numbers,
    has_inline_frames
  };
};
struct PprofLocation {
  enum { id = 1, mapping_id, address, line };
};
struct PprofLine {
  enum { function_id = 1, line };
};
struct PprofFunction {
  enum { id = 1, name, system_name, filename };
};

class PprofEncoder {
 public:
  PprofEncoder(const profile::StackProfile& profile, std::span<const profile::StackMeasure> measures)
      : profile_(profile), measures_(measures), has_location_(profile.frames.size()) {
    text("");
  }

  std::string encode(const Labels& labels) && {
    add_types();
    add_mappings();
    const std::vector<std::string> thread_labels = encode_labels(labels);
    for (auto first = profile_.counts.begin(); first != profile_.counts.end();) {
      const auto end = std::find_if(first, profile_.counts.end(), [&](const profile::StackCount& count) {
        return count.node != first->node || count.thread != first->thread;
      });
      add_sample({first, end}, thread_labels[first->thread]);
      first = end;
    }
    message_.add_uint64(PprofProfile::time_nanos, profile_.origin.wall_time);
    message_.add_uint64(PprofProfile::duration_nanos, profile_.timeline.last - profile_.timeline.first);
    message_.add_uint64(PprofProfile::comment, text(profile_.origin.title));
    for (const std::string_view known : texts_)
      message_.add_string(PprofProfile::string_table, known.data(), known.size());
    return std::move(bytes_);
  }

 private:
  struct Binary {
    const StackFrame* frame = nullptr;
    uint64_t least = UINT64_MAX;  // Of its addresses.
    uint64_t most = 0;
    bool has_source = false;
    uint64_t id = 0;
    uint64_t base = 0;  // What is added to them.
  };

  // The text must last as long as this does.
  uint64_t text(std::string_view text) {
    const auto [known, is_new] = text_ids_.try_emplace(text, texts_.size());
    if (is_new) texts_.push_back(text);
    return known->second;
  }

  void add_type(int field, std::string_view type, profile::StackUnit unit) {
    pbf_writer value_type(message_, field);
    value_type.add_uint64(PprofValueType::type, text(type));
    value_type.add_uint64(PprofValueType::unit, text(profile::unit_name(unit)));
  }

  // The types are those of Go's heap profiles, which pprof's options know.
  void add_heap_types() {
    using enum profile::StackUnit;
    const std::vector<profile::StackMeasure> all = profile::list_measures(profile_.events);
    const bool is_allocated = measures_.front().name == perfdata::heap_event_names.back();
    const profile::StackMeasure& allocated =
        all[profile::find_measure(all, perfdata::heap_event_names.back()).value_or(0)];
    const profile::StackMeasure& held = is_allocated ? all.front() : measures_.front();
    add_column("alloc_objects", profile::in_samples(allocated));
    add_column("alloc_space", allocated);
    add_column("inuse_objects", profile::in_samples(held));
    add_column("inuse_space", held);
    add_type(PprofProfile::period_type, "space", bytes);
    message_.add_uint64(PprofProfile::period,
                        std::ranges::max(profile_.events, {}, &profile::StackEvent::bytes_per_sample).bytes_per_sample);
    message_.add_uint64(PprofProfile::default_sample_type, text(is_allocated ? "alloc_space" : "inuse_space"));
  }

  void add_column(std::string_view type, const profile::StackMeasure& measure) {
    add_type(PprofProfile::sample_type, type, measure.unit);
    columns_.push_back(measure);
  }

  void add_types() {
    const profile::StackMeasure& usual = measures_.front();
    if (usual.unit == profile::StackUnit::bytes) return add_heap_types();
    add_column("samples", profile::in_samples(usual));
    for (const profile::StackMeasure& measure : measures_) add_column(type_name(measure), measure);
    add_type(PprofProfile::period_type, type_name(usual), usual.unit);
    message_.add_uint64(PprofProfile::default_sample_type, text(type_name(usual)));
    for (size_t i = 0; i < profile_.events.size(); ++i) {
      const profile::StackEvent& event = profile_.events[i];
      if (!usual.rates[i].is_used() || event.is_waiting || event.samples == 0) continue;
      message_.add_int64(PprofProfile::period, std::llround(usual.rates[i].of(1, event.period / event.samples)));
      break;
    }
  }

  static std::string_view type_name(const profile::StackMeasure& measure) {
    return measure.name == "wall time" ? "wall" : std::string_view(measure.name);
  }

  // Processes are merged, so each file is given a place of its own from which its offsets count.
  void add_mappings() {
    for (const StackFrame& frame : profile_.frames) {
      if (frame.path.empty()) continue;
      Binary& binary = binaries_[{frame.path, frame.build_id}];
      binary = {&frame, std::min(binary.least, frame.address), std::max(binary.most, frame.address),
                binary.has_source || !frame.file.empty()};
    }
    std::map<std::string_view, uint64_t> samples;
    for (const profile::StackCount& count : profile_.counts)
      samples[profile_.frames[profile_.nodes[count.node].frame].path] += count.samples;
    std::vector<Binary*> order;
    order.reserve(binaries_.size());
    for (auto& [key, binary] : binaries_) order.push_back(&binary);
    // pprof takes the first for the program.
    std::ranges::stable_sort(order, std::greater(), [&](const Binary* binary) {
      const StackFrame& frame = *binary->frame;
      const bool is_program = frame.kind == StackFrame::Kind::user && frame.path.starts_with('/') &&
                              frame.binary.find(".so") == frame.binary.npos;
      return std::pair(is_program, samples[frame.path]);
    });

    constexpr int file_bits = 36;
    uint64_t id = 0;
    for (Binary* binary : order) {
      binary->id = ++id;
      const bool has_offsets = binary->most >> file_bits == 0;
      binary->base = has_offsets ? id << file_bits : 0;
      pbf_writer mapping(message_, PprofProfile::mapping);
      mapping.add_uint64(PprofMapping::id, id);
      mapping.add_uint64(PprofMapping::memory_start, has_offsets ? binary->base : binary->least);
      mapping.add_uint64(PprofMapping::memory_limit, binary->base + binary->most + 1);
      mapping.add_uint64(PprofMapping::filename, text(binary->frame->path));
      mapping.add_uint64(PprofMapping::build_id, text(binary->frame->build_id));
      mapping.add_bool(PprofMapping::has_functions, true);
      for (const int field :
           {PprofMapping::has_filenames, PprofMapping::has_line_numbers, PprofMapping::has_inline_frames})
        mapping.add_bool(field, binary->has_source);
    }
  }

  // For each thread, the fields that its samples end with.
  std::vector<std::string> encode_labels(const Labels& labels) {
    std::vector<std::string> encoded(profile_.threads.size());
    for (size_t i = 0; i < encoded.size(); ++i) {
      pbf_writer sample(encoded[i]);
      const auto add = [&](std::string_view key, int field, uint64_t value) {
        pbf_writer label(sample, PprofSample::label);
        label.add_uint64(PprofLabel::key, text(key));
        label.add_uint64(field, value);
      };
      const auto add_own = [&](const char* key, int field, uint64_t value) {
        if (value != 0 && !labels.contains(key)) add(key, field, value);
      };
      for (const auto& [key, value] : labels) add(key, PprofLabel::str, text(value));
      const profile::StackThread& thread = profile_.threads[i];
      add_own("comm", PprofLabel::str, text(thread.name));
      add_own("cmdline", PprofLabel::str, text(thread.command_line));
      add_own("pid", PprofLabel::num, int64_t{thread.pid});
      add_own("tid", PprofLabel::num, int64_t{thread.tid});
    }
    return encoded;
  }

  void add_sample(std::span<const profile::StackCount> counts, const std::string& labels) {
    values_.assign(columns_.size(), 0);
    for (const profile::StackCount& count : counts) {
      for (size_t i = 0; i < columns_.size(); ++i) values_[i] += std::llround(columns_[i].of(count));
    }
    if (std::ranges::count(values_, 0) == std::ssize(values_)) return;
    locations_.clear();
    // A location is a real function with those that are inlined into it, and goes by the innermost of them.
    for (uint32_t node = counts.front().node; node != 0; node = profile_.nodes[node].parent) {
      const uint32_t frame = profile_.nodes[node].frame;
      locations_.push_back(frame + 1);
      if (!has_location_[frame]) add_location(node);
      while (profile_.frames[profile_.nodes[node].frame].is_inlined) node = profile_.nodes[node].parent;
    }
    sample_.clear();
    pbf_writer sample(sample_);
    sample.add_packed_uint64(PprofSample::location_id, locations_.begin(), locations_.end());
    sample.add_packed_int64(PprofSample::value, values_.begin(), values_.end());
    message_.add_bytes_vectored(PprofProfile::sample, sample_, labels);
  }

  void add_location(uint32_t node) {
    const uint32_t innermost = profile_.nodes[node].frame;
    has_location_[innermost] = true;
    std::vector<std::pair<uint64_t, uint32_t>> lines;
    for (bool goes_on = true; goes_on; node = profile_.nodes[node].parent) {
      const StackFrame& frame = profile_.frames[profile_.nodes[node].frame];
      lines.emplace_back(function_id(frame), frame.line);
      goes_on = frame.is_inlined;
    }
    pbf_writer location(message_, PprofProfile::location);
    location.add_uint64(PprofLocation::id, innermost + 1);
    if (const StackFrame& frame = profile_.frames[innermost]; !frame.path.empty()) {
      const Binary& binary = binaries_[{frame.path, frame.build_id}];
      location.add_uint64(PprofLocation::mapping_id, binary.id);
      location.add_uint64(PprofLocation::address, binary.base + frame.address);
    }
    for (const auto& [function, number] : lines) {
      pbf_writer line(location, PprofLocation::line);
      line.add_uint64(PprofLine::function_id, function);
      line.add_uint64(PprofLine::line, number);
    }
  }

  uint64_t function_id(const StackFrame& frame) {
    // pprof cuts down a name that equals its system name, taking it for one that nobody has demangled.
    const bool is_mangled = frame.symbol != frame.name;
    const std::tuple key(text(frame.name), is_mangled ? text(frame.symbol) : 0, text(frame.file));
    const auto [known, is_new] = functions_.try_emplace(key, functions_.size() + 1);
    if (is_new) {
      pbf_writer function(message_, PprofProfile::function);
      function.add_uint64(PprofFunction::id, known->second);
      function.add_uint64(PprofFunction::name, std::get<0>(key));
      function.add_uint64(PprofFunction::system_name, std::get<1>(key));
      function.add_uint64(PprofFunction::filename, std::get<2>(key));
    }
    return known->second;
  }

  const profile::StackProfile& profile_;
  std::span<const profile::StackMeasure> measures_;
  std::vector<profile::StackMeasure> columns_;  // One for each sample type.
  std::string bytes_;
  pbf_writer message_{bytes_};
  std::vector<std::string_view> texts_;
  absl::flat_hash_map<std::string_view, uint64_t> text_ids_;
  std::map<std::pair<std::string_view, std::string_view>, Binary> binaries_;  // By path and build id.
  absl::flat_hash_map<std::tuple<uint64_t, uint64_t, uint64_t>, uint64_t> functions_;
  std::vector<bool> has_location_;  // By frame.
  std::vector<uint64_t> locations_;
  std::vector<int64_t> values_;
  std::string sample_;
};

}  // namespace

void write_pprof(Output& out, const profile::StackProfile& profile, std::span<const profile::StackMeasure> measures,
                 const Labels& labels) {
  const std::string message = PprofEncoder(profile, measures).encode(labels);
  constexpr int quick_level = 1;
  const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> compressor(
      libdeflate_alloc_compressor(quick_level), libdeflate_free_compressor);
  if (!compressor) throw std::bad_alloc();
  std::string packed(libdeflate_gzip_compress_bound(compressor.get(), message.size()), '\0');
  packed.resize(
      libdeflate_gzip_compress(compressor.get(), message.data(), message.size(), packed.data(), packed.size()));
  out.write(packed);
}

}  // namespace sonde::features
