#include "features/script/plugins/sample_facts.h"

namespace sonde::features {

bool samples_faulting_address(const perfdata::Attr& attr) {
  namespace software = perfdata::software_event;
  return attr.type == perfdata::event_type::software && attr.samples(perfdata::sample_field::addr) &&
         (attr.config == software::page_faults || attr.config == software::minor_faults ||
          attr.config == software::major_faults);
}

uint8_t elf_binding(const resolve::Function& function) {
  const char binding = function.identity().binding;
  return binding == 'l' ? 0 : binding == 'w' ? 2 : 1;
}

const resolve::Function* named_function(const resolve::FrameTable& frames, resolve::FrameId frame) {
  const resolve::Function* function = frames.function(frame);
  return function && function->has_name() ? function : nullptr;
}

std::optional<image::Code> code_at(const resolve::FrameKey& frame, uint64_t size) {
  const image::Image* image = frame.dso ? frame.dso->image() : nullptr;
  const std::optional<LinkAddress> address = image ? image->link_address(frame.offset) : std::nullopt;
  if (!address || size == 0) return std::nullopt;
  Result<image::Code> code = image->code({*address, size});
  return code ? std::optional(*std::move(code)) : std::nullopt;
}

Bytes InstructionReader::read(const resolve::FrameKey& frame) {
  constexpr uint64_t most_bytes = 15;
  std::optional<image::Code> code = code_at(frame, most_bytes);
  if (!code) return {};
  const auto [place, is_new] = disassemblers_.try_emplace(code->machine);
  if (is_new) {
    auto made = image::Disassembler::make(code->machine);
    if (!made) notes_.warn(made.error());
    if (made) place->second = *std::move(made);
  }
  if (!place->second) return {};
  code->bytes.resize(place->second->decode(code->bytes, code->origin).size);
  return std::move(code->bytes);
}

}  // namespace sonde::features
