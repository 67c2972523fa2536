#include "runtimes/php/layout.h"

#include <cstring>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::runtimes::php {
namespace {

constexpr Layout known_layouts[] = {
#include "runtimes/php/offsets.inc"
};

// No symbol holds it, but every build has the header with which it answers requests.
std::string_view version_of(const image::ElfFile& file) {
  constexpr std::string_view header = "X-Powered-By: PHP/";
  constexpr size_t max_size = 40;
  const std::string_view constants = as_text(file.contents(".rodata"));
  const void* found =
      constants.empty() ? nullptr : memmem(constants.data(), constants.size(), header.data(), header.size());
  if (!found) return {};
  std::string_view rest =
      constants.substr(static_cast<const char*>(found) - constants.data() + header.size(), max_size);
  return take_until(rest, '\0');
}

}  // namespace

Result<Layout> find_layout(const RuntimeBinary& binary) {
  const auto refuse = [&](std::string_view build) {
    std::string known;
    for (const Layout& layout : known_layouts)
      known += fmt::format("{}{}.{}", known.empty() ? "" : ", ", layout.version / 100, layout.version % 100);
    return fail({}, fmt::format("{} ({}) cannot be read, only the usual builds of {}", build,
                                base_name(binary.file().path()), known));
  };
  const std::string_view version = version_of(binary.file());
  if (version.empty()) return refuse("a build that does not tell its version");
  const auto* const layout = std::ranges::find_if(known_layouts, [version](const Layout& known) {
    return version.starts_with(fmt::format("{}.{}.", known.version / 100, known.version % 100));
  });
  // Layouts change until the first release candidate.
  const bool is_early = version.ends_with(".0-dev") || version.find(".0alpha") != std::string_view::npos ||
                        version.find(".0beta") != std::string_view::npos;
  if (layout == std::end(known_layouts) || is_early) return refuse(fmt::format("version {}", version));
  if (!binary.exported().contains("executor_globals")) return refuse(fmt::format("a thread-safe (ZTS) {}", version));
  return *layout;
}

}  // namespace sonde::runtimes::php
