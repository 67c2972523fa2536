#include "perfdata/reading/archive_layout.h"

#include <filesystem>

#include <fmt/format.h>

#include "base/build_id.h"
#include "base/text.h"
#include "perfdata/file_header.h"

namespace sonde::perfdata {
namespace {

// `perf archive --all` packs this beside the recording.
constexpr std::string_view inner_archive = "perf.symbols.tar.bz2";

// A cache has PATH/OF/FILE/ID/PART, and links that lead there.
void move_cached_files(Bundle& from, Bundle& to) {
  std::vector<std::filesystem::path> names;
  names.reserve(from.files().size());
  for (const auto& [name, file] : from.files()) names.emplace_back(name);
  for (const std::filesystem::path& name : names) {
    const auto id = BuildId::from_hex(name.parent_path().filename().string());
    if (!id || id->hex().size() < 16) continue;
    const std::string hex = id->hex();
    to.add(fmt::format("{}/.build-id/{:.2}/{}/{}", archived::cache, hex, hex.substr(2), name.filename().string()),
           from.take(name.string()));
  }
}

bool starts_as_recording(int fd) {
  std::array<std::byte, pipe_header_size> start{};
  return read_fully_at(fd, start, 0) && read_signature(start, {});
}

}  // namespace

Result<> normalize_archive(Bundle& bundle, const std::string& name, Notes& notes) {
  if (const std::string path = bundle.path_of(archived::mark); !path.empty()) {
    if (trim(SONDE_TRY(read_file(path))) == archived::mark_text) return {};
    return fail("cannot read " + name, "it is an archive of a later version of sonde", "upgrade sonde");
  }
  move_cached_files(bundle, bundle);
  if (const std::string path = bundle.path_of(inner_archive); !path.empty()) {
    if (auto inner = SONDE_TRY(Bundle::unpack_file(path, notes))) move_cached_files(*inner, bundle);
  }
  return {};
}

Result<std::string> find_archived_recording(const Bundle& bundle, const std::string& name) {
  if (!bundle.path_of(archived::recording).empty()) return std::string(archived::recording);
  std::vector<std::string> found;
  for (const auto& [member, file] : bundle.files()) {
    if (starts_as_recording(file.get())) found.push_back(member);
  }
  if (found.size() == 1) return found.front();
  if (!found.empty()) {
    return fail("cannot read " + name,
                printable(fmt::format("it holds {} recordings, such as {} and {}", found.size(), found[0], found[1])),
                "unpack it, and name one of them");
  }
  const bool has_symbols = std::ranges::any_of(bundle.files(), [](const auto& file) {  //
    return file.first.starts_with(archived::cache);
  });
  if (!has_symbols) return fail("cannot read " + name, "it is packed, but what it holds is not a perf.data recording");
  return fail("cannot read " + name, "it holds programs and symbols, but no recording",
              "add them to the cache with 'sonde archive --unpack " + name + "', and then read the recording itself");
}

}  // namespace sonde::perfdata
