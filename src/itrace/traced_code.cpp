#include "itrace/traced_code.h"

#include "itrace/decoder.h"

namespace sonde::itrace {

ByteSpan TracedCode::look_up(uint64_t address, TracedThread thread, uint64_t time) {
  last_ = {};
  resolver_.enter(thread.pid, thread.tid, {time, UINT64_MAX - 1});
  const resolve::Mapping* mapping = resolver_.mapping_at(RuntimeAddress{address}, mode_of(address));
  if (!mapping || !mapping->dso) {
    problem_ = "nothing was mapped at an address";
    return {};
  }
  const FileOffset offset = mapping->file_offset(RuntimeAddress{address});
  const uint64_t within = raw(offset) % page_bytes;
  if (const ByteSpan page = read(*mapping->dso, offset - within); within < page.size()) {
    last_ = {address - within, page, thread.tid, time};
    return page.subspan(within);
  }
  const ByteSpan code = read(*mapping->dso, offset);  // It may start within its page.
  if (code.empty()) problem_ = "the code of " + mapping->dso->path() + " is not at hand";
  return code;
}

ByteSpan TracedCode::read(const resolve::Dso& dso, FileOffset offset) {
  constexpr size_t most_pages = 16 << 10, longest_instruction = 16;
  if (pages_.size() > most_pages) pages_.clear();
  const auto [page, is_new] = pages_.try_emplace({&dso, offset});
  const image::Image* image = is_new ? dso.image() : nullptr;
  if (const auto start = image ? image->link_address(offset) : std::nullopt) {
    if (auto code = image->code({*start, page_bytes + longest_instruction})) page->second = std::move(code->bytes);
  }
  return page->second;
}

}  // namespace sonde::itrace
