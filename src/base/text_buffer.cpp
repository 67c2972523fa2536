#include "base/text_buffer.h"

#include <sys/mman.h>

#include <new>

namespace sonde {
namespace {

constexpr size_t huge_page_bytes = 2 << 20;
constexpr size_t first_region_bytes = 256 << 10;  // Short texts never pay for a huge page.
constexpr size_t later_region_bytes = 8 * huge_page_bytes;

}  // namespace

TextBuffer::~TextBuffer() {
  if (mapped_) munmap(mapped_, limit_ - mapped_);
}

void TextBuffer::leave_behind() {
  begin_ = end_;
  char* in_use = end_ - reinterpret_cast<uintptr_t>(end_) % huge_page_bytes;
  if (in_use <= mapped_ || end_ == limit_) return;
  munmap(mapped_, in_use - mapped_);
  mapped_ = in_use;
}

void TextBuffer::grow(size_t count) {
  const std::string_view text = view();
  const size_t unit = mapped_ ? later_region_bytes : first_region_bytes;
  const size_t capacity = align_up(2 * (text.size() + count), unit);
  void* region = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (region == MAP_FAILED) throw std::bad_alloc();
  madvise(region, capacity, MADV_HUGEPAGE);

  begin_ = static_cast<char*>(region);
  end_ = std::copy(text.begin(), text.end(), begin_);
  if (mapped_) munmap(mapped_, limit_ - mapped_);
  mapped_ = begin_;
  limit_ = begin_ + capacity;
}

}  // namespace sonde
