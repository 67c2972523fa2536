#include "features/script/script_code.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "profile/annotation/instruction_text.h"
#include "profile/keys/code_aspects.h"
#include "text/record_text.h"

namespace sonde::features {
namespace {

constexpr uint64_t longest_instruction = 15;
// Two branches further apart than this have lost others between them.
constexpr uint64_t longest_block = 16 << 10;
constexpr size_t branch_bytes_width = 24;

}  // namespace

void print_branch_counter_letters(Output& out, const perfdata::EventTable& events) {
  out.line("Branch counter abbr list:");
  for (char letter = 'A'; const perfdata::Event& event : events.all()) {
    if (event.attr.branch_sample_type & perfdata::branch_kind::counters && letter <= 'Z')
      out.print("{} = {}\n", printable(event.name), letter++);
  }
  out.line();
}

void ScriptCode::add_instructions(ScriptFields fields, const perfdata::Sample& sample) {
  using enum ScriptField;
  if (fields.has(insnlen) || fields.has(insn) || fields.has(disasm)) {
    const Decoded& sampled = instruction_at(resolver_.sampled_frame(sample));
    if (fields.has(insnlen)) {
      out_.add(" ilen: ");
      out_.add_decimal(sampled.size);
    }
    if (sampled.size > 0 && fields.has(insn)) out_.add(" insn: " + sampled.bytes);
    if (sampled.size > 0 && fields.has(disasm)) out_.add("\t\t" + sampled.text);
  }
  if (fields.has(brstackinsn) && sample.branches.size() > 0) add_way(fields, sample);
}

const ScriptCode::Decoded& ScriptCode::instruction_at(resolve::FrameId frame) {
  const auto [known, is_new] = instructions_.try_emplace(frame);
  const resolve::FrameKey& key = recording_.frames()[frame];
  if (!is_new || !key.dso) return known->second;
  Result<Decoded> decoded = decode(key);
  if (decoded) return known->second = *std::move(decoded);
  decoded.error().what = "cannot show the instructions of " + printable(key.dso->path());
  sources_.notes.warn(decoded.error());
  return known->second;
}

Result<ScriptCode::Decoded> ScriptCode::decode(const resolve::FrameKey& key) {
  if (const Error* problem = key.dso->problem()) return fail({}, problem->summary(), problem->remedy);
  const image::Image* image = key.dso->image();
  const std::optional<LinkAddress> address = image ? image->link_address(key.offset) : std::nullopt;
  if (!address) return fail({}, "no file holds them");
  const image::Code code = SONDE_TRY(image->code({*address, longest_instruction}));
  std::unique_ptr<image::Disassembler>& disassembler = disassemblers_[code.machine];
  if (!disassembler) disassembler = SONDE_TRY(image::Disassembler::make(code.machine));

  const image::Instruction decoded = disassembler->decode(code.bytes, code.origin);
  const profile::Reference reference = profile::find_reference({*key.dso, key.offset, *address, code.origin, decoded},
                                                               recording_.machine(), sources_.demangle);
  return Decoded{decoded.size, decoded.flow, text::hex_bytes(ByteSpan(code.bytes).first(decoded.size)),
                 profile::short_instruction_text(decoded, reference)};
}

void ScriptCode::add_source_line(resolve::FrameId frame) {
  const auto [known, is_new] = source_lines_.try_emplace(frame);
  if (is_new) known->second = source_line_text(frame);
  if (known->second.empty()) return;
  const resolve::Site& site = recording_.frames().sites(frame).front();
  chunk_.add_unless_repeated(known->second, absl::HashOf(site.file, site.line), resolver_.thread().tid);
}

std::string ScriptCode::source_line_text(resolve::FrameId frame) const {
  const resolve::Site& site = recording_.frames().sites(frame).front();
  if (site.file.empty() || site.line == 0) return {};
  const resolve::Dso& dso = *recording_.frames()[frame].dso;
  const auto file = sources_.files.find(site.file, *dso.image());
  if (!file) {
    sources_.notes.warn(file.error());
    return {};
  }
  if ((*file)->is_newer_than_binary()) sources_.notes.warn(store::explain_newer_source(**file, dso.path()));
  std::string text = fmt::format("|{:<8} ", site.line);
  std::string_view rest = (*file)->line(site.line);
  for (size_t tab = 0; (tab = rest.find('\t')) != std::string_view::npos; rest.remove_prefix(tab + 1)) {
    text += printable(rest.substr(0, tab)) + '\t';
  }
  return text + printable(rest) + '\n';
}

std::string ScriptCode::source_place(resolve::FrameId frame) const {
  const resolve::Site& site = recording_.frames().sites(frame).front();
  if (site.file.empty()) return profile::address_in_file(recording_.frames()[frame]);
  return fmt::format("{}:{}", printable(sources_.full_source_path ? site.file : base_name(site.file)), site.line);
}

// The newest branch is stored first. From where each one led to where the next left, the code ran straight on.
void ScriptCode::add_way(ScriptFields fields, const perfdata::Sample& sample) {
  Walk walk{fields};
  out_.add('\n');
  size_t index = std::min(sample.branches.size() - 1, sources_.max_branches);
  add_block(walk, sample.branches[index].from, sample.branches[index], false);
  for (; index > 0; --index) {
    walk.counters = index <= sample.branch_counters.size() ? sample.branch_counters[index - 1] : 0;
    add_block(walk, sample.branches[index].to, sample.branches[index - 1], true);
  }
  const perfdata::Branch newest = sample.branches[0];
  if (newest.from != sample.ip && !newest.aborted) add_last_block(walk, newest.to, sample.ip);
}

bool ScriptCode::is_block(uint64_t start, uint64_t end) {
  const resolve::FrameTable& frames = recording_.frames();
  return start <= end && end - start <= longest_block && frames[frame_at(start)].dso == frames[frame_at(end)].dso &&
         instruction_at(frame_at(start)).size > 0;
}

void ScriptCode::add_block(Walk& walk, uint64_t start, const perfdata::Branch& branch, bool has_known_start) {
  if (!is_block(start, branch.from)) return;
  for (uint64_t address = start, count = 1; address <= branch.from; ++count) {
    const uint32_t size = instruction_at(frame_at(address)).size;
    if (size == 0) return;
    const resolve::FrameId frame = begin_step(walk, address);
    if (address == branch.from) {
      out_.add_filler(size * 3, branch_bytes_width);
      if (walk.fields.has(ScriptField::srcline)) out_.add("\t srcline: " + source_place(frame));
      add_outcome(walk, branch, has_known_start ? count : 0);
      return end_step(walk, frame);
    }
    end_step(walk, frame);
    address += size;
  }
  out_.add("\t... the branch is not at an instruction of this binary ...\n");
}

void ScriptCode::add_last_block(Walk& walk, uint64_t start, uint64_t sampled) {
  for (uint64_t address = start; address - start <= longest_block;) {
    const Decoded& decoded = instruction_at(frame_at(address));
    const uint32_t size = decoded.size;
    const bool may_go_on = decoded.flow == image::Flow::next || decoded.flow == image::Flow::conditional_jump;
    if (size == 0) return;
    end_step(walk, begin_step(walk, address));
    if (address == sampled) return;
    if (!may_go_on) break;  // The branch that was taken here came too late for the record.
    address += size;
  }
  out_.add("\t... not reaching sample ...\n");
}

resolve::FrameId ScriptCode::begin_step(Walk& walk, uint64_t address) {
  const resolve::FrameId frame = frame_at(address);
  const resolve::Function* function = recording_.frames().function(frame);
  if (function && function != walk.labelled && function->has_name()) {
    const uint64_t offset = recording_.frames()[frame].offset - function->identity().offset;
    out_.add(offset == 0 ? fmt::format("\t{}:", function->name()) : fmt::format("\t{}+{}:", function->name(), offset));
    if (walk.fields.has(ScriptField::srcline)) out_.add('\t' + source_place(frame));
    out_.add('\n');
  }
  walk.labelled = function;
  const Decoded& decoded = instruction_at(frame);
  out_.add(walk.fields.has(ScriptField::brstackdisasm) ? fmt::format("\t{:016x}\t{} ", address, decoded.text)
                                                       : fmt::format("\t{:016x}\tinsn: {} ", address, decoded.bytes));
  if (walk.fields.has(ScriptField::brstackinsnlen)) out_.add(fmt::format("\tilen: {}", decoded.size));
  return frame;
}

void ScriptCode::add_outcome(Walk& walk, const perfdata::Branch& branch, uint64_t instructions) {
  if (walk.fields.has(ScriptField::brcntr) && walk.counters != 0) {
    constexpr unsigned counter_bits = 2;
    out_.add("\tbr_cntr: ");
    for (uint64_t left = walk.counters, letter = 'A'; left != 0; left >>= counter_bits, ++letter) {
      const size_t count = left % (1 << counter_bits);
      if (count > 0) out_.add(std::string(count, static_cast<char>(letter)) + ' ');
    }
  }
  out_.add("\t#");
  if (branch.predicted) out_.add(" PRED");
  if (branch.mispredicted) out_.add(" MISPRED");
  if (branch.in_transaction) out_.add(" INTX");
  if (branch.aborted) out_.add(" ABORT");
  const uint64_t cycles = branch.cycles;
  if (cycles == 0) return;
  walk.cycles += cycles;
  out_.add(fmt::format(" {} cycles [{}]", cycles, walk.cycles));
  if (instructions > 0)
    out_.add(fmt::format(" {:.2f} IPC", static_cast<double>(instructions) / static_cast<double>(cycles)));
}

void ScriptCode::end_step(const Walk& walk, resolve::FrameId frame) {
  out_.add('\n');
  if (walk.fields.has(ScriptField::srccode)) add_source_line(frame);
}

}  // namespace sonde::features
