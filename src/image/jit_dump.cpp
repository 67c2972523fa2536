#include "image/jit_dump.h"

#include <absl/container/flat_hash_map.h>

#include "base/byte_reader.h"
#include "base/text.h"
#include "image/symbol_table.h"

namespace sonde::image {
namespace {

constexpr uint32_t jit_dump_magic = 0x4a695444;
constexpr size_t jit_file_header_size = 40;
constexpr size_t jit_record_header_size = 16;

enum class JitRecord : uint32_t { load = 0, move = 1, debug_info = 2, unwinding_info = 4 };

// V8 and LLVM add the size of the ELF header that `perf inject` will put before the code to each line's address.
constexpr uint64_t line_bias_step = 0x40;
constexpr uint64_t largest_line_bias = 0x80;

}  // namespace

class JitDump::Parser {
 public:
  explicit Parser(JitDump& dump) : dump_(dump) {}

  Result<> run(uint64_t first_record) {
    ByteReader file = SONDE_TRY(read_header());
    const uint64_t header_size = dump_.file_.bytes().size() - file.remaining();
    if (first_record > header_size) file.take(first_record - header_size);
    while (file.remaining() >= jit_record_header_size) {
      const auto kind = JitRecord{file.read<uint32_t>()};
      const auto size = file.read<uint32_t>();
      const auto time = file.read<uint64_t>();
      const ByteSpan body = file.take(uint64_t{size} - jit_record_header_size);
      if (!file.ok()) break;
      if (dump_.first_time_ == 0) dump_.first_time_ = time;
      if (kind == JitRecord::load) read_load(body, time);
      if (kind == JitRecord::move) read_move(body, time);
      if (kind == JitRecord::debug_info) waiting_lines_[reader_of(body).read<uint64_t>()] = body;
      if (kind == JitRecord::unwinding_info) waiting_unwind_info_ = body;
    }
    finish();
    return {};
  }

 private:
  ByteReader reader_of(ByteSpan bytes) const { return ByteReader(bytes, dump_.byte_order_); }

  // Gives a reader of the records.
  Result<ByteReader> read_header() {
    const ByteSpan bytes = dump_.file_.bytes();
    if (ByteReader(bytes).read<uint32_t>() != jit_dump_magic) dump_.byte_order_ = ByteOrder::swapped;
    ByteReader header = reader_of(bytes);
    const auto magic = header.read<uint32_t>();
    header.take(4);  // Version.
    const auto size = header.read<uint32_t>();
    dump_.machine_ = header.read<uint32_t>();
    header.take(16);  // Padding, pid, and a time that runtimes take from different clocks.
    dump_.has_cpu_timestamps_ = header.read<uint64_t>() & 1;
    header.take(uint64_t{size} - jit_file_header_size);
    if (header.ok() && magic == jit_dump_magic) return header;
    return fail("cannot read " + dump_.path_, bytes.empty() ? "it is empty" : "it is not a jitdump file",
                "let the runtime exit normally, so that it finishes the file");
  }

  void read_load(ByteSpan body, uint64_t time) {
    ByteReader reader = reader_of(body);
    reader.take(16);  // Process, thread, and the address once more.
    const auto address = reader.read<uint64_t>();
    const auto size = reader.read<uint64_t>();
    const auto index = reader.read<uint64_t>();
    const std::string_view name = reader.read_c_string();
    const ByteSpan unwind_info = std::exchange(waiting_unwind_info_, {});
    if (!reader.ok() || size == 0 || size > reader.remaining()) return;
    const ByteSpan code = body.last(size);
    const auto start = LinkAddress{static_cast<uint64_t>(code.data() - dump_.file_.bytes().data())};
    const auto lines = waiting_lines_.extract(address);
    const auto number = static_cast<uint32_t>(dump_.functions_.size());
    dump_.functions_.push_back(
        {{start, size, name}, RuntimeAddress{address}, code, lines ? lines.mapped() : ByteSpan(), unwind_info});
    dump_.placements_.push_back({RuntimeAddress{address}, time, number});
    by_index_[index] = number;
    for (const JitLine& line : dump_.lines_of(dump_.functions_.back()))
      lowest_line_ = std::min(lowest_line_, line.offset);
    if (number % 1024 == 0) dump_.file_.release_pages();
  }

  void read_move(ByteSpan body, uint64_t time) {
    ByteReader reader = reader_of(body);
    reader.take(24);  // Process, thread, and two addresses that the index makes needless.
    const auto address = reader.read<uint64_t>();
    reader.take(8);  // Size.
    const auto moved = by_index_.find(reader.read<uint64_t>());
    if (reader.ok() && moved != by_index_.end())
      dump_.placements_.push_back({RuntimeAddress{address}, time, moved->second});
  }

  void finish() {
    // Some function's first line is near its start, so the lowest of all shows the bias.
    dump_.line_bias_ = std::min(lowest_line_ / line_bias_step * line_bias_step, largest_line_bias);
    for (const JitFunction& function : dump_.functions_) dump_.symbols_.push_back(function.symbol);
    std::ranges::stable_sort(dump_.placements_, {}, &JitPlacement::start);
    RuntimeAddress reach{};
    for (const JitPlacement& placement : dump_.placements_) {
      reach = std::max(reach, placement.start + dump_.symbols_[placement.function].size);
      dump_.reach_.push_back(reach);
    }
    dump_.file_.release_pages();
  }

  JitDump& dump_;
  absl::flat_hash_map<uint64_t, ByteSpan> waiting_lines_;  // By the address of the code that is to follow.
  ByteSpan waiting_unwind_info_;
  absl::flat_hash_map<uint64_t, uint32_t> by_index_;
  uint64_t lowest_line_ = UINT64_MAX;
};

Result<std::shared_ptr<const JitDump>> JitDump::open(const std::string& path, uint64_t first_record) {
  std::shared_ptr<JitDump> dump(new JitDump(SONDE_TRY(FileBytes::map(path)), path));
  SONDE_TRY(Parser(*dump).run(first_record));
  return dump;
}

std::optional<JitDump::Place> JitDump::place_of(RuntimeAddress address, uint64_t time) const {
  // The latest up to the time is best, and after those the earliest.
  const auto rank = [time](const JitPlacement& each) {
    return std::tuple(each.time <= time, each.time <= time ? each.time : ~each.time, each.function);
  };
  const JitPlacement* best = nullptr;
  size_t owners = 0;
  size_t index = std::ranges::upper_bound(placements_, address, {}, &JitPlacement::start) - placements_.begin();
  for (; index > 0 && reach_[index - 1] > address; --index) {
    const JitPlacement& each = placements_[index - 1];
    if (address - each.start >= symbols_[each.function].size) continue;
    ++owners;
    if (!best || rank(each) > rank(*best)) best = &each;
  }
  if (!best) return std::nullopt;
  return Place{FileOffset{raw(symbols_[best->function].start) + (address - best->start)}, owners == 1};
}

const Symbol* JitDump::symbol_at(LinkAddress address) const { return find_covering(symbols_, address); }

const JitFunction* JitDump::function_at(LinkAddress address) const {
  const Symbol* symbol = symbol_at(address);
  return symbol ? &functions_[symbol - symbols_.data()] : nullptr;
}

std::vector<JitLine> JitDump::lines_of(const JitFunction& function) const {
  ByteReader reader(function.line_records, byte_order_);
  const auto base = reader.read<uint64_t>();
  std::vector<JitLine> lines;
  for (auto left = reader.read<uint64_t>(); left > 0; --left) {
    const auto address = reader.read<uint64_t>();
    const auto line = reader.read<uint32_t>();
    reader.take(4);  // Column or discriminator.
    const std::string_view file = reader.read_c_string();
    // V8 sometimes writes freed memory for a file's name, which also throws the later entries out of step.
    const bool is_garbled = std::ranges::any_of(file, [](unsigned char c) { return c < ' '; }) ||
                            address - base > function.symbol.size + largest_line_bias;
    if (!reader.ok() || is_garbled) return {};
    const bool same_file = file == "\xff" && !lines.empty();
    lines.push_back({address - base - line_bias_, same_file ? lines.back().file : file, line});
  }
  return lines;
}

std::vector<SourceFrame> JitDump::source_frames(LinkAddress address) const {
  const JitFunction* function = function_at(address);
  if (!function) return {};
  std::vector<JitLine> lines = lines_of(*function);
  if (lines.empty()) return {};
  std::ranges::stable_sort(lines, {}, &JitLine::offset);
  // The prologue comes before any line, and counts as the first.
  const auto after = std::ranges::upper_bound(lines, address - function->symbol.start, {}, &JitLine::offset);
  const JitLine& line = after == lines.begin() ? lines.front() : after[-1];
  return {{function->symbol.name, line.file, line.line}};
}

Result<Code> JitDump::code(CodeRange range) const {
  const JitFunction* function = function_at(range.start);
  const uint64_t into = function ? range.start - function->symbol.start : 0;
  if (!function || into >= function->code.size()) return fail({}, path_ + " has no code for it");
  const ByteSpan bytes = function->code.subspan(into, std::min<uint64_t>(range.size, function->code.size() - into));
  return Code{machine_, raw(function->first_address + into), {bytes.begin(), bytes.end()}};
}

// The operand means what was at that address when the function was generated.
std::optional<Referent> JitDump::referent(CodeRange instruction, std::optional<uint64_t> operand) const {
  const JitFunction* function = function_at(instruction.start);
  if (!function || !operand) return std::nullopt;
  const auto there = std::ranges::equal_range(placements_, function->first_address, {}, &JitPlacement::start);
  const auto load = std::ranges::find(there, function - functions_.data(), &JitPlacement::function);
  const auto place = load == there.end() ? std::nullopt : place_of(RuntimeAddress{*operand}, load->time);
  return place ? Image::referent(instruction, raw(place->offset)) : std::nullopt;
}

JitUnwindInfo split_unwind_info(const JitFunction& function) {
  ByteReader reader(function.unwind_info);
  const auto size = reader.read<uint64_t>(), header_size = reader.read<uint64_t>(), mapped = reader.read<uint64_t>();
  const ByteSpan eh_frame = reader.take(size - header_size), header = reader.take(header_size);
  return reader.ok() ? JitUnwindInfo{eh_frame, header, std::min(mapped, size)} : JitUnwindInfo();
}

bool is_jit_dump_path(std::string_view path) { return path.ends_with(".dump") && base_name(path).starts_with("jit-"); }

}  // namespace sonde::image
