// The fields of `script` that show code: the sampled instruction, its source line, and the way that led to it.
// Keep one ScriptCode for each worker.
#pragma once
#include "features/script/script_chunk.h"
#include "features/script/script_fields.h"
#include "image/disassembler.h"
#include "resolve/recording.h"
#include "store/source_files.h"

namespace sonde::features {

struct CodeSources {
  const store::SourceFiles& files;
  Notes& notes;
  bool demangle = true;
  bool full_source_path = false;
  size_t max_branches = SIZE_MAX;  // Of those that lead to a sample, the newest.
};

// For the field brcntr, which has an event's letter once for each time that it occurred in a block.
void print_branch_counter_letters(Output& out, const perfdata::EventTable& events);

class ScriptCode {
 public:
  ScriptCode(const CodeSources& sources, const resolve::Recording& recording, resolve::Resolver& resolver,
             ScriptChunk& chunk)
      : sources_(sources), recording_(recording), resolver_(resolver), chunk_(chunk) {}

  // Whichever of insnlen, insn, disasm and brstackinsn are among the fields.
  void add_instructions(ScriptFields fields, const perfdata::Sample& sample);
  // A whole line, which the writer drops if it is the one that this thread showed last.
  void add_source_line(resolve::FrameId frame);

 private:
  struct Decoded {
    uint32_t size = 0;  // 0 if the code cannot be read.
    image::Flow flow = image::Flow::next;
    std::string bytes;
    std::string text;
  };
  struct Walk {
    ScriptFields fields;
    const resolve::Function* labelled = nullptr;
    uint64_t cycles = 0;
    uint64_t counters = 0;  // Of the current block.
  };

  const Decoded& instruction_at(resolve::FrameId frame);
  Result<Decoded> decode(const resolve::FrameKey& key);
  std::string source_line_text(resolve::FrameId frame) const;
  std::string source_place(resolve::FrameId frame) const;

  void add_way(ScriptFields fields, const perfdata::Sample& sample);
  void add_block(Walk& walk, uint64_t start, const perfdata::Branch& branch, bool has_known_start);
  void add_last_block(Walk& walk, uint64_t start, uint64_t sampled);
  bool is_block(uint64_t start, uint64_t end);
  resolve::FrameId begin_step(Walk& walk, uint64_t address);
  void add_outcome(Walk& walk, const perfdata::Branch& branch, uint64_t instructions);
  void end_step(const Walk& walk, resolve::FrameId frame);
  resolve::FrameId frame_at(uint64_t address) { return resolver_.frame_in_any_mode(RuntimeAddress{address}); }

  const CodeSources& sources_;
  const resolve::Recording& recording_;
  resolve::Resolver& resolver_;
  ScriptChunk& chunk_;
  TextBuffer& out_ = chunk_.text;
  std::map<uint16_t, std::unique_ptr<image::Disassembler>> disassemblers_;  // By machine.
  absl::flat_hash_map<resolve::FrameId, Decoded> instructions_;
  absl::flat_hash_map<resolve::FrameId, std::string> source_lines_;
};

}  // namespace sonde::features
