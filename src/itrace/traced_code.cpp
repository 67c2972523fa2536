#include "itrace/traced_code.h"

#include "itrace/decoder.h"

namespace sonde::itrace {
namespace {

constexpr uint64_t page_bytes = 4096, longest_instruction = 16;

}  // namespace

ByteSpan TracedCode::at(uint64_t address, TracedThread thread, uint64_t time) {
  resolver_.enter(thread.pid, thread.tid, {time, UINT64_MAX - 1});
  const resolve::FrameKey place = [&]() -> resolve::FrameKey {
    const resolve::Mapping* mapping = resolver_.mapping_at(RuntimeAddress{address}, mode_of(address));
    return mapping ? resolve::FrameKey{mapping->dso, mapping->file_offset(RuntimeAddress{address})} : resolve::FrameKey{};
  }();
  if (!place.dso) {
    problem_ = "nothing was mapped at an address";
    return {};
  }
  const uint64_t within = raw(place.offset) % page_bytes;
  const ByteSpan page = read(*place.dso, place.offset - within);
  // The code may start within its page.
  const ByteSpan code = within < page.size() ? page.subspan(within) : read(*place.dso, place.offset);
  if (code.empty()) problem_ = "the code of " + place.dso->path() + " is not at hand";
  return code;
}

ByteSpan TracedCode::read(const resolve::Dso& dso, FileOffset offset) {
  constexpr size_t most_pages = 16 << 10;
  if (pages_.size() > most_pages) pages_.clear();
  const auto [page, is_new] = pages_.try_emplace({&dso, offset});
  const image::Image* image = is_new ? dso.image() : nullptr;
  if (const auto start = image ? image->link_address(offset) : std::nullopt) {
    if (auto code = image->code({*start, page_bytes + longest_instruction})) page->second = std::move(code->bytes);
  }
  return page->second;
}

}  // namespace sonde::itrace
