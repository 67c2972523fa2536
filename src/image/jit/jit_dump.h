// A jitdump file: each function that a runtime generated, with its code and lines, and where it was at what time.
//
// One address can hold many functions in turn, so as an image it goes by places in the file: a function's offset and
// link address are both where its bytes are in the dump.
#pragma once
#include <deque>

#include "base/lazy.h"
#include "image/file_bytes.h"
#include "image/image.h"
#include "image/range_history.h"
#include "image/range_map.h"

namespace sonde::image {

struct JitFunction {
  Symbol symbol;
  RuntimeAddress first_address{};  // Where it was generated.
  ByteSpan code;
  ByteSpan line_records;  // The bodies of the JIT_CODE_DEBUG_INFO and
  ByteSpan unwind_info;   // JIT_CODE_UNWINDING_INFO records that came with it, or empty.
};

// The parts of a function's unwind record. They are empty if it has none, or a damaged one.
struct JitUnwindInfo {
  ByteSpan eh_frame;  // It counts as lying after the code, at the next multiple of eight.
  ByteSpan eh_frame_header;
  uint64_t mapped_size = 0;  // How much of the two does lie there.
};
JitUnwindInfo split_unwind_info(const JitFunction& function);

struct JitLine {
  uint64_t offset = 0;  // Into the function.
  std::string_view file;
  uint32_t line = 0;
};

// A function's being loaded or moved.
struct JitPlacement {
  RuntimeAddress start{};
  uint64_t time = 0;  // By the runtime's clock, which is CLOCK_MONOTONIC unless has_cpu_timestamps().
  uint32_t function = 0;
};

// What is known of the record in which a dump ends: from its time on, other code may have been at these addresses.
struct JitCut {
  RuntimeAddress start{};
  RuntimeAddress end{};
  uint64_t time = 0;
};

class JitDump : public Image {
 public:
  struct Location {
    std::optional<FileOffset> offset;  // Empty if the dump was cut before it could tell.
    bool is_only_owner = false;        // No other function was ever at the address, so the answer holds for any time.
  };

  // Reads the records that are whole, so the runtime may still be writing or have been killed.
  // To read only what has been added since, give the resume_place() of the part before.
  static Result<std::shared_ptr<const JitDump>> open(const std::string& path, uint64_t first_record = 0);

  uint64_t resume_place() const { return resume_place_; }
  const std::optional<JitCut>& cut() const { return cut_; }
  uint16_t machine() const { return machine_; }  // EM_*
  ByteOrder byte_order() const { return byte_order_; }
  bool has_cpu_timestamps() const { return has_cpu_timestamps_; }
  uint64_t first_time() const { return first_time_; }

  std::span<const JitFunction> functions() const { return functions_; }     // As written.
  std::span<const JitPlacement> placements() const { return placements_; }  // By time, then as written.
  const JitFunction* function_at(LinkAddress address) const;
  std::vector<JitLine> lines_of(const JitFunction& function) const;

  // What was at the address at that time, or else the first thing to come there.
  std::optional<Location> place_of(RuntimeAddress address, uint64_t time) const;
  std::optional<FileOffset> latest_place_of(RuntimeAddress address) const;  // By the whole records.

  const std::string& path() const override { return path_; }
  const BuildId& build_id() const override { return no_build_id_; }
  std::optional<LinkAddress> link_address(FileOffset offset) const override { return LinkAddress{raw(offset)}; }
  const Symbol* symbol_at(LinkAddress address) const override;
  std::span<const Symbol> symbols() const override { return symbols_; }
  std::vector<SourceFrame> source_frames(LinkAddress address) const override;
  Result<Code> code(CodeRange range) const override;
  std::optional<Referent> referent(CodeRange instruction, std::optional<uint64_t> operand) const override;

 private:
  class Parser;

  JitDump(FileBytes file, std::string path) : file_(std::move(file)), path_(std::move(path)) {}

  const JitPlacement& placement_at(RuntimeAddress address, uint64_t time) const;

  FileBytes file_;
  std::string path_;
  BuildId no_build_id_;
  uint16_t machine_ = 0;
  ByteOrder byte_order_ = ByteOrder::native;
  bool has_cpu_timestamps_ = false;
  uint64_t first_time_ = 0;
  uint64_t line_bias_ = 0;
  std::vector<JitFunction> functions_;
  std::vector<Symbol> symbols_;
  std::vector<JitPlacement> placements_;
  std::vector<uint64_t> load_times_;                                // By function.
  RangeMap last_owners_;                                            // To placements.
  RangeMap first_owners_;                                           // To placements, counted from the last.
  Lazy<std::unique_ptr<const std::deque<HistoricRange>>> history_;  // Of the placements.
  std::optional<JitCut> cut_;
  uint64_t resume_place_ = 0;
};

// As the format requires: "jit-PID.dump".
bool is_jit_dump_path(std::string_view path);

}  // namespace sonde::image
