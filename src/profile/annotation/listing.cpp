#include "profile/annotation/listing.h"

#include <fmt/format.h>

#include "base/text.h"
#include "profile/annotation/instruction_text.h"
#include "profile/annotation/source_weaver.h"

namespace sonde::profile {
namespace {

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

std::string listed_name(const resolve::Function& function) {
  return function.has_name() ? function.name() : fmt::format("{:#018x}", raw(function.identity().offset));
}

}  // namespace sonde::profile
