#include "features/data/ctf_writer.h"

#include <fcntl.h>

#include <bit>
#include <filesystem>
#include <set>

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include "base/file.h"
#include "base/text.h"

namespace sonde::features {
namespace {

constexpr std::string_view ctf_stream_prefix = "perf_stream_";

constexpr std::string_view ctf_stream_declaration = R"(stream {
  id = 0;
  event.header := struct { uint32_t id; moment_t timestamp; };
  packet.context := struct {
    moment_t timestamp_begin;
    moment_t timestamp_end;
    uint64_t content_size;
    uint64_t packet_size;
    uint32_t cpu_id;
  };
};
)";

std::string ctf_integer(uint32_t size, bool is_signed = false, std::string_view more = {}) {
  return fmt::format("integer {{ size = {}; align = 8; signed = {};{} }}", 8 * size, is_signed, more);
}

std::string ctf_quoted(std::string_view text) { return '"' + absl::Utf8SafeCEscape(printable(text)) + '"'; }

bool is_ctf_file(const std::filesystem::path& path) {
  return path.filename() == "metadata" || path.filename().string().starts_with(ctf_stream_prefix);
}

std::vector<std::filesystem::path> paths_in(const std::string& folder) {
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator at(folder, error), end; !error && at != end; at.increment(error))
    paths.push_back(at->path());
  return paths;
}

}  // namespace

Result<CtfWriter> CtfWriter::open(const std::string& folder, bool replaces) {
  const std::string what = fmt::format("cannot write a trace to '{}'", folder);
  const std::vector<std::filesystem::path> earlier = paths_in(folder);
  if (!std::ranges::all_of(earlier, is_ctf_file)) return fail(what, "it holds other files", "name a new directory");
  if (!earlier.empty() && !replaces) return fail(what, "it holds one already", "add --force to replace that");
  if (std::error_code error; !std::filesystem::create_directories(folder, error) && error)
    return fail_errno(what, error.value());
  std::string draft = folder + "/.draft-XXXXXX";
  if (!::mkdtemp(draft.data())) return fail_errno(what, errno);
  CtfWriter writer;
  writer.folder_ = folder;
  writer.draft_ = std::make_unique<std::string>(draft);
  return writer;
}

CtfWriter::~CtfWriter() {
  if (std::error_code ignored; draft_) std::filesystem::remove_all(*draft_, ignored);
}

uint32_t CtfWriter::declare(std::string_view name, std::span<const CtfField> fields) {
  declarations_ += fmt::format("event {{\n  name = {};\n  id = {};\n  stream_id = 0;\n  fields := struct {{\n",
                               ctf_quoted(name), declared_);
  std::set<std::string> taken;
  // Readers drop one leading underscore, which keeps a name from being a keyword.
  const auto identifier = [&](const std::string& wanted) {
    std::string plain = "_" + wanted;
    std::ranges::replace_if(plain, [](unsigned char letter) { return letter > 'z' || !std::isalnum(letter); }, '_');
    while (!taken.insert(plain).second) plain += fmt::format("_{}", taken.size());
    return plain;
  };
  for (const CtfField& field : fields) {
    const std::string type = field.kind == CtfField::Kind::text
                                 ? "string"
                                 : ctf_integer(field.size, field.is_signed, field.is_hex ? " base = 16;" : "");
    if (field.kind == CtfField::Kind::sequence) {
      const std::string count = identifier(field.name + "_size");
      declarations_ += fmt::format("    uint32_t {0};\n    {1} {2}[{0}];\n", count, type, identifier(field.name));
    } else {
      declarations_ += fmt::format("    {} {};\n", type, identifier(field.name));
    }
  }
  declarations_ += "  };\n};\n";
  return declared_++;
}

Result<> CtfWriter::add(uint32_t id, uint32_t cpu, uint64_t time, ByteSpan fields) {
  constexpr size_t packet_bytes = 128 << 10;
  constexpr uint32_t most_cpus = 8192;
  if (cpu >= most_cpus) cpu = 0;  // As for samples that name none.
  Stream& stream = streams_[cpu];
  // Readers give up on a stream whose time goes back, or has no room for their sign.
  stream.last = std::max(stream.last, time > INT64_MAX ? 0 : time);
  if (stream.events.empty()) stream.first = stream.last;
  ByteWriter out(stream.events);
  out.write<uint32_t>(id);
  out.write<uint64_t>(stream.last);
  out.append(fields);
  return stream.events.size() < packet_bytes ? Result<>() : write_packet(cpu, stream);
}

Result<> CtfWriter::write_packet(uint32_t cpu, Stream& stream) const {
  constexpr uint32_t magic = 0xc1fc1fc1;
  constexpr size_t header_bytes = 44;
  const uint64_t bits = 8 * (header_bytes + stream.events.size());
  Bytes packet;
  ByteWriter out(packet);
  out.write<uint32_t>(magic);
  out.write<uint32_t>(0);
  for (const uint64_t number : {stream.first, stream.last, bits, bits}) out.write<uint64_t>(number);
  out.write<uint32_t>(cpu);
  out.append(stream.events);
  stream.events.clear();
  return append(fmt::format("{}{}", ctf_stream_prefix, cpu), packet);
}

Result<> CtfWriter::append(const std::string& name, ByteSpan bytes) const {
  const std::string what = fmt::format("cannot write '{}/{}'", folder_, name);
  const UniqueFd file(::open((*draft_ + "/" + name).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (!file) return fail_errno(what, errno);
  const auto written = write_fully(file.get(), bytes);
  return written ? Result<>() : fail_errno(what, written.error());
}

Result<> CtfWriter::finish(const std::map<std::string, std::string>& environment, uint64_t clock_offset) {
  constexpr uint64_t second = 1'000'000'000;
  for (auto& [cpu, stream] : streams_) {
    if (!stream.events.empty()) SONDE_TRY(write_packet(cpu, stream));
  }
  std::string text = fmt::format("/* CTF 1.8 */\ntypealias {} := uint32_t;\ntypealias {} := uint64_t;\n",
                                 ctf_integer(4), ctf_integer(8));
  text += fmt::format(
      "trace {{\n  major = 1;\n  minor = 8;\n  byte_order = {};\n"
      "  packet.header := struct {{ uint32_t magic; uint32_t stream_id; }};\n}};\nenv {{\n",
      std::endian::native == std::endian::little ? "le" : "be");
  for (const auto& [name, value] : environment) text += fmt::format("  {} = {};\n", name, ctf_quoted(value));
  text += fmt::format("}};\nclock {{\n  name = perf_clock;\n  freq = {};\n  offset_s = {};\n  offset = {};\n}};\n",
                      second, clock_offset / second, clock_offset % second);
  text += fmt::format("typealias {} := moment_t;\n", ctf_integer(8, false, " map = clock.perf_clock.value;"));
  SONDE_TRY(append("metadata", as_bytes(text.append(ctf_stream_declaration).append(declarations_))));

  std::error_code error;
  for (const std::filesystem::path& earlier : paths_in(folder_)) {
    if (!error && is_ctf_file(earlier)) std::filesystem::remove(earlier, error);
  }
  for (const std::filesystem::path& file : paths_in(*draft_)) {
    if (!error) std::filesystem::rename(file, folder_ / file.filename(), error);
  }
  return error ? fail_errno(fmt::format("cannot write a trace to '{}'", folder_), error.value()) : Result<>();
}

}  // namespace sonde::features
