#include "runtimes/cpython/layout.h"

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::runtimes::cpython {
namespace {

std::span<const Layout> known_layouts() {
  static const Layout layouts[] = {
#include "runtimes/cpython/offsets.inc"
  };
  return layouts;
}

// As the file has it, before the program has run.
ByteSpan initial_data(const RuntimeBinary& binary, std::string_view symbol) {
  const auto found = binary.exported().find(symbol);
  return found == binary.exported().end() ? ByteSpan() : binary.file().bytes_from(found->second.start);
}

struct Version {
  int major = 3, minor = 0;
  bool is_settled = true;  // Layouts change until the first release candidate.
};

// Before 3.11 a binary does not say, but each version added functions.
Version version_of(const RuntimeBinary& binary) {
  constexpr unsigned release_candidate = 0xc;
  if (const ByteSpan told = initial_data(binary, "Py_Version"); told.size() >= sizeof(uint32_t)) {
    const auto hex = load<uint32_t>(told.data());
    return {static_cast<int>(hex >> 24), static_cast<int>(hex >> 16 & 0xff), (hex >> 4 & 0xf) >= release_candidate};
  }
  const auto has = [&](std::string_view symbol) { return binary.exported().contains(symbol); };
  return {3, has("Py_NewRef") ? 10 : has("PyFrame_GetBack") ? 9 : 0};
}

}  // namespace

Result<Layout> find_layout(const RuntimeBinary& binary) {
  const auto refuse = [&](std::string_view version) {
    return fail({}, fmt::format("{} ({}) cannot be read, only the usual builds of 3.{} to 3.{}", version,
                                base_name(binary.file().path()), known_layouts().front().minor_version,
                                known_layouts().back().minor_version));
  };
  const Version version = version_of(binary);
  if (version.minor == 0) return refuse("a version before 3.9");
  const std::string number = fmt::format("{}.{}", version.major, version.minor);
  const auto known = std::ranges::find(known_layouts(), version.minor, &Layout::minor_version);
  if (version.major != 3 || known == known_layouts().end()) return refuse("version " + number);
  if (!version.is_settled) return refuse("an alpha or beta of " + number);
  if (!binary.exported().contains("_PyRuntime")) return refuse(fmt::format("a {} that hides _PyRuntime", number));

  Layout layout = *known;
  if (layout.told.empty()) return layout;
  const ByteSpan table = initial_data(binary, "_PyRuntime");
  constexpr size_t table_size = 1024;
  if (table.size() < table_size || !as_text(table).starts_with("xdebugpy")) return refuse("a changed " + number);
  if (load<uint64_t>(&table[layout.is_free_threaded]) != 0) return refuse("a free-threaded " + number);
  for (const auto& [field, place] : known->told) layout.*field = load<int32_t>(&table[place]);
  return layout;
}

}  // namespace sonde::runtimes::cpython
