#include "features/script/python/libpython.h"

#include <filesystem>

#include <fmt/format.h>

namespace sonde::features::python {
namespace {

// The version of the system's python3 comes first, as the user's packages are installed for that.
std::vector<std::string> library_names() {
  if (const char* chosen = std::getenv("SONDE_LIBPYTHON"); chosen && *chosen) return {chosen};
  std::vector<std::string> names;
  std::error_code error;
  const std::string usual = std::filesystem::canonical("/usr/bin/python3", error).filename();
  if (!error) names.push_back(fmt::format("lib{}.so.1.0", usual));
  for (int minor = 20; minor >= 8; --minor) names.push_back(fmt::format("libpython3.{}.so.1.0", minor));
  return names;
}

}  // namespace

Libpython::Libpython()
    : SharedLibrary(library_names(), "the libpython3 of your Python, or name its file in SONDE_LIBPYTHON") {}

Result<> start_interpreter() {
  if (api) return fail("cannot run a Python script", "this process has run one already");
  const Libpython* library = SONDE_TRY(load_library<Libpython>("cannot run a Python script"));
  // Compiled modules such as sqlite3 look for Python's functions among the global symbols.
  if (Dl_info place; ::dladdr(library->none, &place)) ::dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
  library->initialize(0);  // Signals stay ours.
  api = library;
  return {};
}

}  // namespace sonde::features::python
