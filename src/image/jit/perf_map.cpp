#include "image/jit/perf_map.h"

#include <fmt/format.h>

#include "base/file.h"
#include "base/lazy.h"
#include "base/lines.h"
#include "image/range_map.h"

namespace sonde::image {
namespace {

std::optional<Symbol> parse_perf_map_line(std::string_view line) {
  const auto start = parse_hex(take_word(line));
  const auto size = parse_hex(take_word(line));
  if (!start || !size || trim(line).empty()) return std::nullopt;
  return Symbol{LinkAddress{*start}, *size, trim(line)};
}

class PerfMap : public Image {
 public:
  PerfMap(std::string path, std::string text, Notes& notes) : path_(std::move(path)), text_(std::move(text)) {
    // A buffer that was written out in the middle of a line leaves the start of a name, which may be another's whole.
    constexpr size_t smallest_map_buffer = 1024;
    const bool is_unended = !text_.empty() && !text_.ends_with('\n');
    const std::string last_line = is_unended ? text_.substr(text_.rfind('\n') + 1) : "";
    const bool has_name = parse_perf_map_line(last_line).has_value();
    if (has_name && text_.size() % smallest_map_buffer == 0) text_ += "...";
    read_lines(notes);
    if (!has_name) forget_replaced_by(last_line);
    std::vector<NumberedRange> ranges;
    ranges.reserve(as_written_.size());
    for (const Symbol& symbol : as_written_) {
      ranges.push_back({symbol.start, symbol.start + symbol.size, static_cast<uint32_t>(ranges.size())});
    }
    by_address_ = RangeMap(std::move(ranges));
  }

  const std::string& path() const override { return path_; }
  const BuildId& build_id() const override { return no_build_id_; }
  std::optional<LinkAddress> link_address(FileOffset offset) const override { return LinkAddress{raw(offset)}; }

  const Symbol* symbol_at(LinkAddress address) const override {
    const auto number = by_address_.find(address);
    return number ? &as_written_[*number] : nullptr;
  }

  std::span<const Symbol> symbols() const override {
    return sorted_.get([this] {
      std::vector<Symbol> sorted = as_written_;
      std::ranges::stable_sort(sorted, {}, &Symbol::start);
      return sorted;
    });
  }

 private:
  void read_lines(Notes& notes) {
    size_t skipped = 0;
    size_t first_skipped = 0;
    for (LineReader lines(text_); const auto line = lines.next();) {
      if (const auto symbol = parse_perf_map_line(*line)) {
        as_written_.push_back(*symbol);
      } else if (skipped++ == 0) {
        first_skipped = lines.number();
      }
    }
    if (skipped == 0) return;
    notes.warn({fmt::format("skipped {} of {}, from line {} on", counted(skipped, "line"), path_, first_skipped),
                "each should be a start and a size in hexadecimal, then a name"});
  }

  // A line that was cut before its name still shows that the code at its address was replaced.
  void forget_replaced_by(std::string_view cut_line) {
    const auto start = parse_hex(take_word(cut_line));
    if (!start) return;
    const uint64_t size = std::max<uint64_t>(parse_hex(take_word(cut_line)).value_or(1), 1);
    std::erase_if(as_written_, [&](const Symbol& symbol) {
      return symbol.covers(LinkAddress{*start}) || raw(symbol.start) - *start < size;
    });
  }

  std::string path_;
  std::string text_;
  BuildId no_build_id_;
  std::vector<Symbol> as_written_;
  RangeMap by_address_;
  Lazy<std::vector<Symbol>> sorted_;
};

}  // namespace

Result<std::shared_ptr<const Image>> open_perf_map(const std::string& path, Notes& notes) {
  return make_perf_map(path, SONDE_TRY(read_file(path)), notes);
}

std::shared_ptr<const Image> make_perf_map(std::string path, std::string text, Notes& notes) {
  return std::make_shared<PerfMap>(std::move(path), std::move(text), notes);
}

}  // namespace sonde::image
