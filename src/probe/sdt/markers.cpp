#include "probe/sdt/markers.h"

#include <algorithm>
#include <cstdlib>

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include "base/byte_reader.h"
#include "base/text.h"

namespace sonde::probe {
namespace {

std::optional<int64_t> assembler_number(std::string_view text) {
  if (text.starts_with('#') || text.starts_with('+')) text.remove_prefix(1);
  return text.empty() ? 0 : parse_signed(text);
}

// The kernel knows a register only by one name, whatever its width.
std::optional<std::string> whole_register(uint16_t machine, std::string_view name) {
  for (uint64_t number = 0; const auto operand = register_operand(machine, number); ++number) {
    const std::string bare = operand->substr(1);
    std::vector<std::string> names;
    if (machine == EM_AARCH64) {
      names = {bare, fmt::format("x{}", number), fmt::format("w{}", number)};
    } else if (number < 8) {
      names = {*operand, "%r" + bare, "%e" + bare, bare[1] == 'x' ? fmt::format("%{}l", bare[0]) : *operand + "l"};
    } else {
      names = {*operand, *operand + "d", *operand + "w", *operand + "b"};
    }
    if (std::ranges::count(names, name)) return operand;
  }
  return std::nullopt;
}

// "counter+4" or "4+counter".
std::optional<std::string> symbol_operand(const Target& target, const Marker& marker, std::string_view sum) {
  std::optional<LinkAddress> address;
  int64_t offset = 0;
  for (const std::string_view term : split_list(sum, '+')) {
    if (const auto number = assembler_number(term)) {
      offset = *number;
    } else if (const TargetSymbol* symbol = target.symbol_named(term)) {
      address = symbol->address;
    }
  }
  if (!address) return std::nullopt;
  return target.data_operand(*address + static_cast<uint64_t>(offset), marker.address).value_or("");
}

std::optional<std::string> marker_operand(const Target& target, const Marker& marker, std::string_view text) {
  if (auto operand = whole_register(target.machine(), text)) return operand;
  if (const auto constant = assembler_number(text.substr(text.starts_with('$') ? 1 : 0)))
    return fmt::format("\\{}", *constant);
  std::string_view base;
  std::string_view displacement;
  if (text.starts_with('[') && text.ends_with(']')) {
    displacement = text.substr(1, text.size() - 2);
    base = take_until(displacement, ',');
  } else if (text.ends_with(')')) {
    base = text.substr(0, text.size() - 1);
    displacement = take_until(base, '(');
  }
  if (base == "%rip") return symbol_operand(target, marker, displacement);
  const auto operand = whole_register(target.machine(), base);
  const auto offset = assembler_number(displacement);
  return operand && offset ? std::optional(fmt::format("{:+}({})", *offset, *operand)) : std::nullopt;
}

}  // namespace

std::vector<Marker> read_markers(const image::ElfFile& file) {
  constexpr uint32_t marker_note = 3;
  std::vector<Marker> markers;
  const image::Section* base_section = file.section(".stapsdt.base");
  for (ByteReader notes(file.contents(".note.stapsdt"), file.byte_order()); notes.remaining() > 0;) {
    const auto owner_size = notes.read<uint32_t>();
    const auto size = notes.read<uint32_t>();
    const auto type = notes.read<uint32_t>();
    notes.take(align_up(owner_size, 4));
    ByteReader note(notes.take(align_up(size, 4)), file.byte_order());
    const auto read_address = [&] {
      return LinkAddress{file.is_64_bit() ? note.read<uint64_t>() : note.read<uint32_t>()};
    };
    const LinkAddress address = read_address();
    const LinkAddress base = read_address();
    const LinkAddress semaphore = read_address();
    // A tool may have moved the file's contents since it was linked.
    const uint64_t shift = base_section && raw(base) != 0 ? base_section->address - base : 0;
    Marker marker{std::string(note.read_c_string()), std::string(note.read_c_string()), address + shift,
                  raw(semaphore) != 0 ? std::optional(semaphore + shift) : std::nullopt,
                  std::string(note.read_c_string())};
    if (note.ok() && type == marker_note && raw(address) != 0) markers.push_back(std::move(marker));
  }
  return markers;
}

Result<std::string> place_of_marker(Target& target, const Marker& marker) {
  std::string place = SONDE_TRY(target.place_of(marker.address));
  if (const auto counter = marker.semaphore ? target.code()->file_offset(*marker.semaphore) : std::nullopt)
    place += fmt::format("({:#x})", raw(*counter));
  return place;
}

std::vector<Result<Fetch>> marker_arguments(const Target& target, const Marker& marker) {
  std::vector<Result<Fetch>> fetches;
  const std::string words = absl::StrReplaceAll(marker.arguments, {{", ", ","}});
  for (std::string_view word : split_list(words, ' ')) {
    const std::string name = fmt::format("arg{}", fetches.size() + 1);
    // The size is negative for a signed number, and ends in "f" for floating point.
    const std::string_view size_text = word.find('@') == std::string_view::npos ? "8" : take_until(word, '@');
    const int64_t size = parse_signed(size_text.substr(0, size_text.find('f'))).value_or(8) % 16;
    if (const auto operand = marker_operand(target, marker, word)) {
      fetches.emplace_back(
          Fetch{name, *operand, fmt::format("{}{}", size < 0 ? 's' : 'u', size == 0 ? 64 : std::abs(size) * 8)});
    } else {
      fetches.emplace_back(fail(fmt::format("{}:{} will lack {}", marker.provider, marker.name, name),
                                fmt::format("the kernel cannot fetch '{}'", word)));
    }
  }
  return fetches;
}

}  // namespace sonde::probe
