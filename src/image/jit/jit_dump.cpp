#include "image/jit/jit_dump.h"

#include <absl/container/flat_hash_map.h>

#include "base/byte_reader.h"
#include "base/text.h"
#include "image/symbol_table.h"

namespace sonde::image {
namespace {

constexpr uint32_t jit_dump_magic = 0x4a695444;
constexpr size_t jit_file_header_size = 40;
constexpr size_t jit_record_header_size = 16;

constexpr size_t smallest_write_buffer = 1024;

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
    dump_.resume_place_ = first_record;
    for (uint64_t last_time = 0; file.remaining() > 0;) {
      const ByteSpan rest = file.rest();
      const auto kind = JitRecord{file.read<uint32_t>()};
      const auto size = file.read<uint32_t>();
      const auto time = file.read<uint64_t>();
      const ByteSpan body = file.take(uint64_t{size} - jit_record_header_size);
      if (!file.ok()) {
        read_cut_record(rest, last_time);
        break;
      }
      last_time = time;
      if (dump_.first_time_ == 0) dump_.first_time_ = time;
      if (kind == JitRecord::load) read_load(body, time);
      if (kind == JitRecord::move) read_move(body, time);
      if (kind == JitRecord::debug_info) waiting_lines_[reader_of(body).read<uint64_t>()] = body;
      if (kind == JitRecord::unwinding_info) waiting_unwind_info_ = body;
      if (kind == JitRecord::load || kind == JitRecord::move) {
        dump_.resume_place_ = dump_.file_.bytes().size() - file.remaining();
      }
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
    dump_.load_times_.push_back(time);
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

  // Code was about to come somewhere. The less is left of the record, the more has to be doubted.
  void read_cut_record(ByteSpan record, uint64_t last_time) {
    ByteReader reader = reader_of(record);
    const auto kind = JitRecord{reader.read<uint32_t>()};
    const auto record_size = reader.read<uint32_t>();
    if (reader.ok() && record_size == 0) return;  // Room that was set aside and never written.
    const auto time = reader.read<uint64_t>();
    const uint64_t from = reader.ok() ? time : last_time;
    const bool is_placing = kind == JitRecord::load || kind == JitRecord::move;
    if (!is_placing && kind != JitRecord::debug_info && kind != JitRecord::unwinding_info) return;

    if (is_placing) reader.take(8);  // Process and thread.
    const auto address = reader.read<uint64_t>();
    if (reader.ok() && kind != JitRecord::unwinding_info) {
      if (is_placing) reader.take(kind == JitRecord::load ? 8 : 16);
      const auto code_size = reader.read<uint64_t>();
      const uint64_t size = reader.ok() && is_placing ? code_size : kind == JitRecord::load ? record_size : 1;
      dump_.cut_ = {RuntimeAddress{address}, RuntimeAddress{address + std::min(size, UINT64_MAX - address)}, from};
      if (!(reader.ok() && is_placing)) widen_cut();
    } else if (dump_.file_.bytes().size() % smallest_write_buffer != 0) {
      // A file that ends with a full buffer merely lags, as every buffered one does while its runtime runs.
      dump_.cut_ = {RuntimeAddress{0}, RuntimeAddress{UINT64_MAX}, from};
    }
  }

  // For new code of unknown size: whatever it touches has gone as a whole.
  void widen_cut() {
    const JitCut known = *dump_.cut_;
    for (const JitPlacement& placement : dump_.placements_) {
      const RuntimeAddress end = placement.start + dump_.functions_[placement.function].symbol.size;
      if (placement.start < known.end && known.start < end) dump_.cut_->end = std::max(dump_.cut_->end, end);
    }
  }

  void finish() {
    // Some function's first line is near its start, so the lowest of all shows the bias.
    dump_.line_bias_ = std::min(lowest_line_ / line_bias_step * line_bias_step, largest_line_bias);
    for (const JitFunction& function : dump_.functions_) dump_.symbols_.push_back(function.symbol);
    std::ranges::stable_sort(dump_.placements_, {}, &JitPlacement::time);
    std::vector<NumberedRange> ranges;
    for (const JitPlacement& placement : dump_.placements_) {
      const LinkAddress start{raw(placement.start)};
      ranges.push_back({start, start + dump_.symbols_[placement.function].size, static_cast<uint32_t>(ranges.size())});
    }
    dump_.last_owners_ = RangeMap(ranges);
    for (NumberedRange& range : ranges) range.number = ranges.size() - 1 - range.number;
    dump_.first_owners_ = RangeMap(std::move(ranges));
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

std::optional<JitDump::Location> JitDump::place_of(RuntimeAddress address, uint64_t time) const {
  const auto last = last_owners_.find(LinkAddress{raw(address)});
  if (!last) return std::nullopt;
  const bool is_in_cut = cut_ && cut_->start <= address && address < cut_->end;
  if (is_in_cut && time >= cut_->time) return Location{};
  const JitPlacement& first = placements_[placements_.size() - 1 - *first_owners_.find(LinkAddress{raw(address)})];
  const bool is_only = &first == &placements_[*last];
  const JitPlacement& best = is_only || placements_[*last].time <= time ? placements_[*last]
                             : time < first.time                        ? first
                                                                        : placement_at(address, time);
  return Location{FileOffset{raw(symbols_[best.function].start) + (address - best.start)}, is_only && !is_in_cut};
}

std::optional<FileOffset> JitDump::latest_place_of(RuntimeAddress address) const {
  const auto last = last_owners_.find(LinkAddress{raw(address)});
  if (!last) return std::nullopt;
  const JitPlacement& placement = placements_[*last];
  return FileOffset{raw(symbols_[placement.function].start) + (address - placement.start)};
}

// Something must have come to the address by that time.
const JitPlacement& JitDump::placement_at(RuntimeAddress address, uint64_t time) const {
  const std::deque<HistoricRange>& history = *history_.get([this] {
    auto ranges = std::make_unique<std::deque<HistoricRange>>();
    for (const JitPlacement& each : placements_) {
      ranges->emplace_back(each.start, each.start + symbols_[each.function].size,
                           ranges->empty() ? nullptr : &ranges->back());
    }
    return ranges;
  });
  const size_t count = std::ranges::upper_bound(placements_, time, {}, &JitPlacement::time) - placements_.begin();
  return placements_[history[count - 1].find(address)->number()];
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
  const auto place = place_of(RuntimeAddress{*operand}, load_times_[function - functions_.data()]);
  return place && place->offset ? Image::referent(instruction, raw(*place->offset)) : std::nullopt;
}

JitUnwindInfo split_unwind_info(const JitFunction& function) {
  ByteReader reader(function.unwind_info);
  const auto size = reader.read<uint64_t>(), header_size = reader.read<uint64_t>(), mapped = reader.read<uint64_t>();
  const ByteSpan eh_frame = reader.take(size - header_size), header = reader.take(header_size);
  return reader.ok() ? JitUnwindInfo{eh_frame, header, std::min(mapped, size)} : JitUnwindInfo();
}

bool is_jit_dump_path(std::string_view path) { return path.ends_with(".dump") && base_name(path).starts_with("jit-"); }

}  // namespace sonde::image
