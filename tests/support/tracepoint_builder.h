// Makes up recordings of tracepoints whose fields are all numbers of eight bytes or names of sixteen.
#pragma once
#include <variant>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "perfdata/tracing_data.h"
#include "support/recording_builder.h"

namespace sonde::testing {

class TracepointBuilder : public RecordingBuilder {
 public:
  using Value = std::variant<int64_t, std::string_view>;

  TracepointBuilder() : RecordingBuilder(std::vector<perfdata::Event>()) {}

  // Returns the event's index. A field whose name ends in "comm" is text.
  size_t define(std::string_view system, std::string_view name, std::string_view fields,
                std::string_view print_format = "\"\"") {
    const size_t id = events.size() + 1;
    std::string text = fmt::format(
        "name: {}\nID: {}\nformat:\n\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n", name, id);
    size_t offset = 8;
    for (const std::string_view field : split_list(fields)) {
      const bool is_text = field.ends_with("comm");
      const size_t size = is_text ? 16 : 8;
      text += fmt::format("\tfield:{} {}{};\toffset:{};\tsize:{};\tsigned:1;\n", is_text ? "char" : "long", field,
                          is_text ? "[16]" : "", offset, size);
      offset += size;
    }
    tracing_.formats.push_back({std::string(system), fmt::format("{}\nprint fmt: {}\n", text, print_format)});
    features.set(perfdata::Feature::tracing_data, perfdata::encode_tracing_data(tracing_));
    perfdata::Event& event = events.emplace_back(timer_event(
        perfdata::sample_field::raw | perfdata::sample_field::callchain, fmt::format("{}:{}", system, name), id));
    event.attr.type = perfdata::event_type::tracepoint;
    event.attr.config = id;
    return id - 1;
  }

  void hit(size_t event, perfdata::Origin origin, const std::vector<Value>& values,
           std::vector<uint64_t> kernel_stack = {}) {
    Bytes raw;
    ByteWriter out(raw);
    out.write<uint64_t>(event + 1);
    for (const Value& value : values) {
      if (const auto* text = std::get_if<std::string_view>(&value)) {
        out.write_padded_string(*text, 16);
      } else {
        out.write<int64_t>(std::get<int64_t>(value));
      }
    }
    out.write<uint32_t>(0);
    if (!kernel_stack.empty()) kernel_stack.insert(kernel_stack.begin(), perfdata::chain_marker::kernel);
    perfdata::Sample sample;
    static_cast<perfdata::Origin&>(sample) = origin;
    sample.misc = static_cast<uint16_t>(perfdata::CpuMode::kernel);
    sample.period = 1;
    sample.raw = raw;
    sample.cgroup = cgroup;
    sample.callchain = perfdata::Packed(kernel_stack);
    add(sample, event);
  }

  // Maps a kernel at `kernel_start`, and returns a kallsyms in which each of the names has 0x100 bytes from there on.
  static constexpr uint64_t kernel_start = 0xffffffff81000000;
  std::string map_kernel(std::string_view names) {
    add(perfdata::MmapRecord{.cpu_mode = perfdata::CpuMode::kernel,
                             .pid = -1,
                             .start = kernel_start,
                             .length = 0x10000,
                             .file_offset = kernel_start,
                             .path = "[kernel.kallsyms]_text"},
        {});
    std::string kallsyms = fmt::format("{:x} T _text\n", kernel_start);
    uint64_t address = kernel_start;
    for (const std::string_view name : split_list(names)) {
      kallsyms += fmt::format("{:x} T {}\n", address, name);
      address += 0x100;
    }
    return kallsyms;
  }

  uint64_t cgroup = 0;  // Of the hits that follow.

 private:
  perfdata::TracingData tracing_;
};

// Each line with its runs of spaces cut to one, between line ends.
inline std::string squeezed_lines(std::string_view text) {
  std::string lines = "\n";
  while (!text.empty()) lines += fmt::format("{}\n", fmt::join(split_list(take_until(text, '\n'), ' '), " "));
  return lines;
}

}  // namespace sonde::testing
