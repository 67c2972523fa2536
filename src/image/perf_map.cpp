#include "image/perf_map.h"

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
    read_lines(notes);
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

  std::string path_;
  std::string text_;
  BuildId no_build_id_;
  std::vector<Symbol> as_written_;
  RangeMap by_address_;
  Lazy<std::vector<Symbol>> sorted_;
};

}  // namespace

Result<std::shared_ptr<const Image>> open_perf_map(const std::string& path, Notes& notes) {
  return std::make_shared<PerfMap>(path, SONDE_TRY(read_file(path)), notes);
}

}  // namespace sonde::image
