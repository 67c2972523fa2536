#include "profile/annotation/listing.h"

#include <set>

#include <fmt/format.h>

#include "base/text.h"
#include "image/demangle.h"
#include "profile/annotation/instruction_text.h"
#include "profile/annotation/script_listing.h"
#include "profile/annotation/source_lookup.h"

namespace sonde::profile {
namespace {

class SourceWeaver {
 public:
  SourceWeaver(const ListingSources& sources, Listing& listing);

  // Appends the instruction to the listing, with its place in the source, after whatever must come before it.
  void add(ListingLine instruction, LinkAddress address);

 private:
  using Frames = std::span<const image::SourceFrame>;  // The real function first.

  void add_marks(Frames frames);
  void add_source(const image::SourceFrame& place, LinkAddress address, uint32_t depth);
  uint32_t first_line_to_show(const image::SourceFrame& place) const;
  const store::SourceFile* find_file(std::string_view path);
  std::string name_of(const image::SourceFrame& frame) const;

  const ListingSources& sources_;
  Listing& listing_;
  const image::Image& image_;
  std::vector<image::SourceFrame> previous_;
  std::map<std::string_view, const store::SourceFile*> files_;
  std::set<std::pair<std::string_view, uint32_t>> shown_;
};

// A statement can start some lines before the one that its code is ascribed to.
constexpr uint32_t max_lines_before = 5;

bool is_same_place(const image::SourceFrame& a, const image::SourceFrame& b) {
  return a.line == b.line && a.file == b.file;
}

SourceWeaver::SourceWeaver(const ListingSources& sources, Listing& listing)
    : sources_(sources), listing_(listing), image_(*listing.function->identity().dso->image()) {}

void SourceWeaver::add(ListingLine instruction, LinkAddress address) {
  std::vector<image::SourceFrame> frames = image_.source_frames(address);
  std::ranges::reverse(frames);
  if (!frames.empty()) {
    instruction.file = frames.back().file;
    instruction.line_number = frames.back().line;
    instruction.depth = frames.size() - 1;
  }
  // Line 0 is the compiler's own code, which interrupts nothing.
  if (sources_.files && instruction.line_number != 0) {
    const size_t size = listing_.lines.size();
    add_marks(frames);
    if (previous_.empty() || listing_.lines.size() > size || !is_same_place(previous_.back(), frames.back())) {
      add_source(frames.back(), address, instruction.depth);
    }
    previous_ = std::move(frames);
  }
  listing_.lines.push_back(std::move(instruction));
}

void SourceWeaver::add_marks(Frames frames) {
  size_t shared = 1;
  while (shared < std::min(frames.size(), previous_.size()) && frames[shared].function == previous_[shared].function &&
         is_same_place(frames[shared - 1], previous_[shared - 1])) {
    ++shared;
  }
  const auto mark = [&](std::string text, const image::SourceFrame& place, size_t depth) {
    listing_.lines.push_back(
        {ListingLine::Kind::inline_mark, std::move(text), place.file, place.line, static_cast<uint32_t>(depth)});
  };
  if (shared == frames.size() && shared < previous_.size()) {
    mark("back in " + (shared == 1 ? listed_name(*listing_.function) : name_of(frames.back())), frames.back(),
         shared - 1);
  }
  for (size_t depth = shared; depth < frames.size(); ++depth) {
    const image::SourceFrame& call = frames[depth - 1];
    mark(fmt::format("inlined {}, called at {}:{}", name_of(frames[depth]), printable(base_name(call.file)), call.line),
         call, depth);
  }
}

void SourceWeaver::add_source(const image::SourceFrame& place, LinkAddress address, uint32_t depth) {
  const auto show = [&](uint32_t number, std::string_view text) {
    listing_.lines.push_back({ListingLine::Kind::source, without_tabs(text), place.file, number, depth});
    shown_.emplace(place.file, number);
  };
  if (const std::string_view own = image_.source_text(address); !own.empty()) return show(place.line, own);
  const store::SourceFile* file = find_file(place.file);
  if (!file || place.line > file->line_count()) {
    return show(place.line, fmt::format("{}:{}", base_name(place.file), place.line));
  }
  for (uint32_t number = first_line_to_show(place); number <= place.line; ++number) {
    if (number == place.line || !trim(file->line(number)).empty()) show(number, file->line(number));
  }
}

// Lines without code are shown once, where they close a short gap to one that was shown before.
uint32_t SourceWeaver::first_line_to_show(const image::SourceFrame& place) const {
  if (previous_.empty() || previous_.back().file != place.file || previous_.back().line >= place.line ||
      place.line - previous_.back().line > max_lines_before + 1 ||
      listing_.lines.back().kind != ListingLine::Kind::instruction) {
    return place.line;
  }
  uint32_t first = place.line;
  while (!shown_.contains({place.file, first}) && !shown_.contains({place.file, first - 1})) --first;
  return first;
}

const store::SourceFile* SourceWeaver::find_file(std::string_view path) {
  const auto [known, is_new] = files_.try_emplace(path);
  if (is_new) known->second = find_source(path, *listing_.function->identity().dso, sources_, listing_.warnings);
  return known->second;
}

// Without parameters, which in templates can fill a screen.
std::string SourceWeaver::name_of(const image::SourceFrame& frame) const {
  if (frame.function.empty()) return "??";
  return printable(sources_.demangle ? image::demangle(frame.function, false) : std::string(frame.function));
}

// A symbol's size is only what its file claims.
constexpr uint64_t largest_listed_function = 4 << 20;

Result<image::Code> read_function(const resolve::Function::Identity& function) {
  if (!function.dso) return fail({}, "it stands for no code", "choose a function");
  if (const Error* problem = function.dso->problem()) return fail({}, problem->summary(), problem->remedy);
  const image::Image* image = function.dso->image();
  if (!image) {
    return fail({}, "the recording has its name, but not its instructions",
                "record BPF programs as root, and without --no-bpf-event");
  }
  if (function.size == 0) return fail({}, "nothing says where it ends", "install the debug symbols of its file");
  if (function.size > largest_listed_function) {
    return fail({}, fmt::format("its symbol claims {} MB of code", function.size >> 20),
                "`sonde report --sort symoff` lists its hottest addresses");
  }
  return image->code({function.address, function.size});
}

class Lister {
 public:
  Lister(const resolve::Function& function, const ListingSources& sources, const image::Code& code)
      : function_(function.identity()), sources_(sources), code_(code), listing_{&function, code.origin} {}

  Listing list(image::Disassembler& disassembler) && {
    SourceWeaver weaver(sources_, listing_);
    for (uint64_t offset = 0; offset < code_.bytes.size();) {
      const ByteSpan rest = ByteSpan(code_.bytes).subspan(offset);
      const image::Instruction decoded = disassembler.decode(rest, code_.origin + offset);
      weaver.add(describe(decoded, offset, rest.first(decoded.size)), function_.address + offset);
      line_by_offset_[offset] = listing_.lines.size() - 1;
      offset += decoded.size;
    }
    link_jumps();
    return std::move(listing_);
  }

 private:
  ListingLine describe(const image::Instruction& decoded, uint64_t offset, ByteSpan bytes) {
    const PlacedInstruction placed{*function_.dso, function_.offset + offset, function_.address + offset,
                                   code_.origin + offset, decoded};
    Reference reference = find_reference(placed, sources_.machine, sources_.demangle);
    const resolve::Function* callee = decoded.flow != image::Flow::next && reference.place
                                          ? sources_.frames.function(sources_.frames.intern(*reference.place))
                                          : nullptr;
    const uint64_t target = decoded.target && reference.address ? *reference.address - code_.origin : UINT64_MAX;
    const bool is_local_jump = target < code_.bytes.size() && decoded.flow != image::Flow::call;
    if (callee && !callee->has_name() && !is_local_jump) reference.name = listed_name(*callee);

    ListingLine line{.text = long_instruction_text(decoded, reference), .offset = offset};
    line.bytes.assign(bytes.begin(), bytes.end());
    line.mnemonic_size = decoded.mnemonic.size();
    line.flow = decoded.flow;
    if (is_local_jump) {
      reference.name = fmt::format("{:x}", target);
      jumps_.emplace_back(offset, target);
    } else if (decoded.target || reference.name.ends_with("@got")) {
      line.callee = callee;
    }
    line.short_text = short_instruction_text(decoded, reference);
    return line;
  }

  void link_jumps() {
    for (const auto& [from, to] : jumps_) {
      // A jump may skip a prefix, and so land inside an instruction.
      const uint32_t target = std::prev(line_by_offset_.upper_bound(to))->second;
      listing_.lines[line_by_offset_[from]].jump_line = target;
      listing_.lines[target].is_jump_target = true;
    }
  }

  const resolve::Function::Identity& function_;
  const ListingSources& sources_;
  const image::Code& code_;
  Listing listing_;
  std::map<uint64_t, uint32_t> line_by_offset_;
  std::vector<std::pair<uint64_t, uint64_t>> jumps_;
};

Result<Listing> list_function(const resolve::Function& function, const ListingSources& sources) {
  const resolve::Dso* dso = function.identity().dso;
  if (dso && dso->kind() == resolve::Dso::Kind::script) return list_script_function(function, sources);
  const image::Code code = SONDE_TRY(read_function(function.identity()));
  const auto disassembler = SONDE_TRY(image::Disassembler::make(code.machine, sources.syntax));
  return Lister(function, sources, code).list(*disassembler);
}

// Null if the function is a real one itself.
const resolve::Function* holder_of(const resolve::Function& function, resolve::FrameTable& frames) {
  const resolve::Function::Identity& identity = function.identity();
  if (!identity.is_inlined || identity.size == 0) return nullptr;
  const auto mode = identity.dso->in_kernel() ? perfdata::CpuMode::kernel : perfdata::CpuMode::user;
  return frames.function(frames.intern({identity.dso, identity.offset, mode}));
}

}  // namespace

Result<Listing> make_listing(const resolve::Function& function, const ListingSources& sources) {
  const resolve::Function* holder = holder_of(function, sources.frames);
  Result<Listing> listing = list_function(holder ? *holder : function, sources);
  if (!listing) listing.error().what = "cannot annotate " + listed_name(function);
  return listing;
}

std::string without_tabs(std::string_view line) {
  std::string text;
  for (const char c : line) c == '\t' ? text.append(8 - text.size() % 8, ' ') : text += c;
  return printable(text);
}

std::string listed_name(const resolve::Function& function) {
  return function.has_name() ? function.name() : fmt::format("{:#018x}", raw(function.identity().offset));
}

}  // namespace sonde::profile
