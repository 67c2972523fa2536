#include "image/dwarf/line_program.h"

#include <dwarf.h>

#include "image/dwarf/line_files.h"
#include "image/unwind/leb128.h"

namespace sonde::image {
namespace {

class LineMachine {
 public:
  LineMachine(ByteSpan table, ByteOrder order, const CodeBounds& bounds) : bounds_(bounds), order_(order) {
    ByteReader whole(table, order);
    uint64_t length = whole.read<uint32_t>();
    const bool is_64_bit = length == UINT32_MAX;
    if (is_64_bit) length = whole.read<uint64_t>();
    program_ = ByteReader(whole.take(length), order);
    const auto version = program_.read<uint16_t>();
    if (version >= 5) program_.take(2);  // The sizes of an address and a segment.
    ByteReader header(program_.take(is_64_bit ? program_.read<uint64_t>() : program_.read<uint32_t>()), order);
    instruction_length_ = header.read<uint8_t>();
    header.take(version >= 4 ? 2 : 1);  // Operations in an instruction, and whether rows are statements.
    line_base_ = header.read<int8_t>();
    line_range_ = header.read<uint8_t>();
    operand_counts_ = header.take(header.read<uint8_t>() - uint64_t{1});
    if (!header.ok() || line_range_ == 0 || version < 2 || version > 5) program_.fail();
    file_lists_ = header;
    format_ = {version, is_64_bit};
  }

  std::optional<LineTable> run(std::string_view unit_folder, const DebugSections& sections) {
    while (program_.remaining() > 0) step(program_.read<uint8_t>());
    std::vector<std::string> files = read_line_files(file_lists_, format_, unit_folder, sections);
    if (!program_.ok() || !file_lists_.ok()) return std::nullopt;
    end_run();
    return LineTable{merged_runs(), std::move(files)};
  }

 private:
  struct Run {
    size_t first, end;  // Among the rows.
  };

  void step(uint8_t opcode) {
    const size_t first_special = operand_counts_.size() + 1;
    if (opcode >= first_special) {
      advance((opcode - first_special) / line_range_);
      row_.line += line_base_ + static_cast<int>((opcode - first_special) % line_range_);
      return add_row(row_);
    }
    switch (opcode) {
      case 0:
        return step_extended(ByteReader(program_.take(read_uleb128(program_)), order_));
      case DW_LNS_copy:
        return add_row(row_);
      case DW_LNS_advance_pc:
        return advance(read_uleb128(program_));
      case DW_LNS_const_add_pc:
        return advance((UINT8_MAX - first_special) / line_range_);
      case DW_LNS_fixed_advance_pc:
        row_.address = row_.address + program_.read<uint16_t>();
        return;
      case DW_LNS_advance_line:
        row_.line += read_sleb128(program_);
        return;
      case DW_LNS_set_file:
        row_.file = read_uleb128(program_);
        return;
      default:
        for (auto left = static_cast<uint8_t>(operand_counts_[opcode - 1]); left > 0; --left) read_uleb128(program_);
    }
  }

  void step_extended(ByteReader operation) {
    const auto opcode = operation.read<uint8_t>();
    if (opcode == DW_LNE_end_sequence) {
      end_run();
      row_ = first_row;
      is_kept_.reset();
    } else if (opcode == DW_LNE_set_address) {
      const LinkAddress address{operation.remaining() == 4 ? operation.read<uint32_t>() : operation.read<uint64_t>()};
      if (is_kept_.value_or(false) && address < row_.address) {
        end_run();
        is_kept_.reset();
      }
      row_.address = address;
    }
  }

  void advance(uint64_t instructions) { row_.address = row_.address + instructions * instruction_length_; }

  // Of the rows at one address the last one holds.
  void add_row(const LineRow& row) {
    if (!is_kept_) is_kept_ = bounds_.contains(row.address);
    if (!*is_kept_) return;
    if (rows_.size() > run_start_ && rows_.back().address > row.address) return;
    if (rows_.size() > run_start_ && rows_.back().address == row.address) rows_.pop_back();
    if (rows_.size() == run_start_ || rows_.back().file != row.file || rows_.back().line != row.line) {
      rows_.push_back(row);
    }
  }

  void end_run() {
    if (rows_.size() == run_start_) return;
    add_row({std::max(row_.address, rows_.back().address)});
    runs_.push_back({std::exchange(run_start_, rows_.size()), rows_.size()});
  }

  // Where the linker folded equal functions into one, the first has it.
  std::vector<LineRow> merged_runs() {
    std::ranges::stable_sort(runs_, {}, [this](const Run& run) { return rows_[run.first].address; });
    std::vector<LineRow> merged;
    merged.reserve(rows_.size());
    for (const Run& run : runs_) {
      if (!merged.empty() && rows_[run.first].address < merged.back().address) continue;
      if (!merged.empty() && rows_[run.first].address == merged.back().address) merged.pop_back();
      const auto rows = std::span(rows_).subspan(run.first, run.end - run.first);
      merged.insert(merged.end(), rows.begin(), rows.end());
    }
    return merged;
  }

  static constexpr LineRow first_row{.file = 1, .line = 1};

  const CodeBounds& bounds_;
  ByteOrder order_;
  ByteReader program_{{}};
  ByteReader file_lists_{{}};
  LineHeaderFormat format_;
  uint8_t instruction_length_ = 0;
  int8_t line_base_ = 0;
  uint8_t line_range_ = 0;
  ByteSpan operand_counts_;

  LineRow row_ = first_row;
  std::optional<bool> is_kept_;  // Empty until the sequence has a row.
  std::vector<LineRow> rows_;
  size_t run_start_ = 0;
  std::vector<Run> runs_;
};

}  // namespace

std::optional<LineTable> read_line_table(const DebugSections& sections, uint64_t offset, std::string_view unit_folder,
                                         const CodeBounds& bounds) {
  const ByteSpan tables = sections.bytes_of(".debug_line");
  if (offset >= tables.size()) return std::nullopt;
  return LineMachine(tables.subspan(offset), sections.file().byte_order(), bounds).run(unit_folder, sections);
}

}  // namespace sonde::image
