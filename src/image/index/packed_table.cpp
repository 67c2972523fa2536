#include "image/index/packed_table.h"

#include "base/byte_writer.h"

namespace sonde::image {
namespace {

// A table is its arrays, each after its size and padded to a word; then the texts; then the size of the texts.
constexpr size_t table_word = sizeof(uint64_t);

struct PackedSymbol {
  LinkAddress start;
  uint64_t size;
  PackedText name;
};

}  // namespace

PackedText TablePacker::add_text(std::string_view text) {
  constexpr size_t longest = (1 << 24) - 1, most_copied = 256 << 20;
  const uint64_t in_file = reinterpret_cast<uintptr_t>(text.data()) - reinterpret_cast<uintptr_t>(file_.data());
  if (text.size() > longest || (in_file >= file_.size() && texts_.size() > most_copied)) {
    is_whole_ = false;
    return {};
  }
  if (in_file < file_.size()) return {in_file, true, text.size()};
  texts_ += text;
  return {texts_.size() - text.size(), false, text.size()};
}

void TablePacker::add_bytes(ByteSpan bytes) {
  ByteWriter writer(arrays_);
  writer.write<uint64_t>(bytes.size());
  writer.append(bytes);
  writer.append_zeros(align_up(bytes.size(), table_word) - bytes.size());
}

void TablePacker::add_symbols(std::span<const Symbol> symbols) {
  std::string bindings;
  size_t name_bytes = 0;
  for (const Symbol& symbol : symbols) {
    bindings += symbol.binding;
    name_bytes += symbol.name.size();
  }
  name_bytes = std::min<size_t>(name_bytes, 16 << 20);
  // Room for finish() too, as fresh pages cost more than all the rest.
  if (arrays_.capacity() < symbols.size() * sizeof(PackedSymbol)) {
    arrays_.reserve(2 * (symbols.size() * sizeof(PackedSymbol) + name_bytes));
    texts_.reserve(2 * name_bytes);
  }
  add_array(bindings);
  ByteWriter writer(arrays_);
  writer.write<uint64_t>(symbols.size() * sizeof(PackedSymbol));
  for (const Symbol& symbol : symbols) writer.write<PackedSymbol>({symbol.start, symbol.size, add_text(symbol.name)});
}

Bytes TablePacker::finish() {
  texts_.resize(align_up(texts_.size(), table_word));
  arrays_.reserve(arrays_.size() + texts_.size() + table_word);
  const ByteSpan texts = as_bytes(texts_);
  arrays_.insert(arrays_.end(), texts.begin(), texts.end());
  ByteWriter(arrays_).write<uint64_t>(texts.size());
  return std::move(arrays_);
}

PackedTable::PackedTable(ByteSpan table, ByteSpan file) : file_(file) {
  if (table.size() < table_word) return;
  const ByteSpan body = table.first(table.size() - table_word);
  texts_ = body.last(std::min<uint64_t>(load<uint64_t>(table.last(table_word).data()), body.size()));
  arrays_ = ByteReader(body.first(body.size() - texts_.size()));
}

ByteSpan PackedTable::take_bytes() {
  const ByteSpan bytes = arrays_.take(arrays_.read<uint64_t>());
  arrays_.take(align_up(bytes.size(), table_word) - bytes.size());
  return bytes;
}

std::vector<Symbol> PackedTable::take_symbols() {
  const auto bindings = take_array<char>();
  const auto packed = take_array<PackedSymbol>();
  std::vector<Symbol> symbols;
  if (bindings.size() != packed.size()) return symbols;
  symbols.reserve(packed.size());
  for (size_t i = 0; i < packed.size(); ++i)
    symbols.push_back({packed[i].start, packed[i].size, text(packed[i].name), bindings[i]});
  return symbols;
}

}  // namespace sonde::image
