#include "runtimes/ruby/code.h"

namespace sonde::runtimes::ruby {
namespace {

// Ruby indexes its lines by the places at which a new entry starts. For the first 54 places it keeps how many have
// started so far, nine counts to a word. The rest are bits, in blocks that each start with two words of sums.
std::vector<uint32_t> read_entry_starts(const ProcessMemory& memory, uint64_t address, uint32_t size) {
  constexpr uint32_t counted = 54, per_word = 9, count_bits = 7, per_block = 512, block_words = 10, sum_words = 2;
  const uint32_t counted_words = (std::min(size, counted) + per_word - 1) / per_word;
  std::vector<uint64_t> words(counted_words +
                              (size - std::min(size, counted) + per_block - 1) / per_block * block_words);
  memory.read_some(address, std::as_writable_bytes(std::span(words)));
  std::vector<uint32_t> starts;
  for (uint32_t place = 0; place < std::min(size, counted); ++place) {
    if ((words[place / per_word] >> (place % per_word * count_bits) & 127) > starts.size()) starts.push_back(place);
  }
  for (uint32_t bit = 0; bit + counted < size; ++bit) {
    const uint64_t word = words[counted_words + bit / per_block * block_words + sum_words + bit % per_block / 64];
    if ((word >> bit % 64 & 1) != 0) starts.push_back(bit + counted);
  }
  return starts;
}

void add_lines(Code& code, ByteSpan entries, std::span<const uint32_t> starts) {
  for (size_t index = 0; index < starts.size(); ++index) {
    // Code that is evaluated can be given any number for its first line.
    const uint32_t line = std::max(load<int32_t>(&entries[index * (entries.size() / starts.size())]), 0);
    if (code.rows.empty() || code.rows.back().line != line) code.rows.push_back({starts[index], line});
    if (line != 0 && (code.first_line == 0 || line < code.first_line)) code.first_line = line;
    code.last_line = std::max(code.last_line, line);
  }
  code.rows.shrink_to_fit();
}

}  // namespace

std::optional<Code> Code::read(const ProcessMemory& memory, const Objects& objects, const Layout& layout, uint64_t body,
                               uint64_t path) {
  constexpr uint64_t entry_size = 12;
  const auto fields = memory.read_bytes(body, layout.body_method + 8);
  if (!fields) return std::nullopt;
  const auto word = [&](int32_t offset) { return load<uint64_t>(&(*fields)[offset]); };
  const auto number = [&](int32_t offset) { return load<int32_t>(&(*fields)[offset]); };
  Code code{.type = static_cast<Type>(number(Layout::body_type)),
            .instructions = word(Layout::body_instructions),
            .size = static_cast<uint32_t>(number(Layout::body_size))};
  const uint32_t entry_count = number(layout.body_line_count);
  if (word(layout.body_path) != path || code.type > Type::plain || code.size > max_size) return std::nullopt;
  auto label = objects.string(word(layout.body_label)), base_label = objects.string(word(layout.body_base_label));
  auto file = objects.path(path);
  if (!label || !base_label || !file) return std::nullopt;
  code.label = *std::move(label);
  code.base_label = *std::move(base_label);
  code.file = *std::move(file);
  code.method_body = objects.word(word(layout.body_method), layout.iseq_body);
  code.method_path = objects.word(code.method_body, layout.body_path);
  code.first_line = code.last_line = std::max(number(layout.body_first_line) >> (layout.version == 301 ? 1 : 0), 0);

  const std::vector<uint32_t> starts =
      entry_count == 1 ? std::vector<uint32_t>{0} : read_entry_starts(memory, word(layout.body_line_index), code.size);
  if (starts.size() == entry_count) {
    if (const auto entries = memory.read_bytes(word(layout.body_lines), entry_count * entry_size))
      add_lines(code, *entries, starts);
  }
  // Last, so that all the rest was read while it lived. The allocator writes over the start of what it has got back.
  if (memory.read_bytes(body, layout.body_label) != Bytes(fields->begin(), fields->begin() + layout.body_label))
    return std::nullopt;
  return code;
}

// The counter is already past the instruction that is running.
uint32_t Code::line_at(uint64_t pc) const {
  if (!holds(pc)) return 0;
  if (pc == instructions) return first_line;
  const auto next = std::ranges::upper_bound(rows, (pc - instructions - 1) / 8, {}, &Row::start);
  return next == rows.begin() ? 0 : next[-1].line;
}

}  // namespace sonde::runtimes::ruby
