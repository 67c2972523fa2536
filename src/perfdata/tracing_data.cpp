// The layout is that of trace-cmd's files up to their options. A text is its size, in 32 or 64 bits, then its bytes.
//
//   magic | version, NUL | is big-endian (1) | size of long (1) | page size (4)
//   "header_page", NUL | text64 | "header_event", NUL | text64
//   count (4) | the formats of the system "ftrace", each text64
//   count (4) | the other systems, each: name, NUL | count (4) | its formats, each text64
//   kallsyms, text32 | printk formats, text32 | task names, text64 (from version 0.6)
#include "perfdata/tracing_data.h"

#include <unistd.h>

#include <map>
#include <set>

#include <fmt/core.h>

#include "base/byte_reader.h"
#include "base/byte_writer.h"
#include "base/text.h"

namespace sonde::perfdata {
namespace {

constexpr std::string_view tracing_magic = "\x17\x08\x44tracing";
constexpr std::string_view tracer_system = "ftrace";

ByteOrder order_of(std::endian endian) {
  return endian == std::endian::native ? ByteOrder::native : ByteOrder::swapped;
}

class TracingWriter {
 public:
  TracingWriter(Bytes& out, ByteOrder order) : out_(out), order_(order) {}

  template <std::integral T>
  void number(std::type_identity_t<T> value) {
    out_.write<T>(order_ == ByteOrder::native ? value : swap_bytes(value));
  }
  void name(std::string_view text) { out_.write_padded_string(text, 1); }
  template <std::integral Size>
  void text(std::string_view text) {
    number<Size>(text.size());
    out_.append(as_bytes(text));
  }
  void formats(const std::vector<std::string_view>& texts) {
    number<uint32_t>(texts.size());
    for (const std::string_view format : texts) text<uint64_t>(format);
  }

 private:
  ByteWriter out_;
  ByteOrder order_;
};

template <std::integral Size>
std::string_view read_sized_text(ByteReader& reader) {
  return as_text(reader.take(reader.read<Size>()));
}

std::string_view read_labelled_text(ByteReader& reader, std::string_view label) {
  if (reader.read_c_string() != label) reader.fail();
  return read_sized_text<uint64_t>(reader);
}

void read_formats(ByteReader& reader, std::string_view system, std::vector<FormatFile>& formats) {
  if (system.size() > 255) reader.fail();  // It is the name of a folder, and each format gets a copy.
  for (auto count = reader.read<uint32_t>(); count > 0 && reader.ok(); --count) {
    formats.push_back({std::string(system), std::string(read_sized_text<uint64_t>(reader))});
  }
}

}  // namespace

Result<TracingData> collect_tracing_data(std::span<const std::string> names, const TracefsReader& read) {
  TracingData data{.page_size = static_cast<uint32_t>(getpagesize())};
  data.header_page = SONDE_TRY(read("events/header_page"));
  data.header_event = SONDE_TRY(read("events/header_event"));
  for (std::string_view name : std::set<std::string_view>(names.begin(), names.end())) {
    const std::string_view system = take_until(name, ':');
    data.formats.push_back({std::string(system), SONDE_TRY(read(fmt::format("events/{}/{}/format", system, name)))});
  }
  // Some users may read the formats but not this. Such strings are then printed as addresses.
  data.printk_formats = read("printk_formats").value_or("");
  return data;
}

Bytes encode_tracing_data(const TracingData& data) {
  std::map<std::string_view, std::vector<std::string_view>> systems;
  for (const FormatFile& format : data.formats) systems[format.system].push_back(format.text);

  Bytes bytes;
  ByteWriter(bytes).append(as_bytes(tracing_magic));
  TracingWriter out(bytes, order_of(data.endian));
  out.name("0.6");
  out.number<uint8_t>(data.endian == std::endian::big);
  out.number<uint8_t>(data.long_size);
  out.number<uint32_t>(data.page_size);
  out.name("header_page");
  out.text<uint64_t>(data.header_page);
  out.name("header_event");
  out.text<uint64_t>(data.header_event);
  out.formats(systems[tracer_system]);
  systems.erase(tracer_system);
  out.number<uint32_t>(systems.size());
  for (const auto& [system, formats] : systems) {
    out.name(system);
    out.formats(formats);
  }
  out.text<uint32_t>({});
  out.text<uint32_t>(data.printk_formats);
  out.text<uint64_t>({});
  return bytes;
}

Result<TracingData> decode_tracing_data(ByteSpan bytes) {
  ByteReader start(bytes);
  if (as_text(start.take(tracing_magic.size())) != tracing_magic) start.fail();
  start.read_c_string();
  TracingData data{.endian = start.read<uint8_t>() ? std::endian::big : std::endian::little};
  data.long_size = start.read<uint8_t>();

  ByteReader reader(start.rest(), order_of(data.endian));
  data.page_size = reader.read<uint32_t>();
  data.header_page = read_labelled_text(reader, "header_page");
  data.header_event = read_labelled_text(reader, "header_event");
  read_formats(reader, tracer_system, data.formats);
  for (auto count = reader.read<uint32_t>(); count > 0 && reader.ok(); --count) {
    const std::string_view system = reader.read_c_string();
    read_formats(reader, system, data.formats);
  }
  read_sized_text<uint32_t>(reader);
  data.printk_formats = read_sized_text<uint32_t>(reader);
  if (!reader.ok() || (data.long_size != 4 && data.long_size != 8)) {
    return fail("cannot read the recording's tracepoint formats", "their section is damaged or cut short",
                "tracepoint samples are counted, but their fields cannot be shown");
  }
  return data;
}

}  // namespace sonde::perfdata
