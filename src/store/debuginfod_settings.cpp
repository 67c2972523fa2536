#include "store/debuginfod_settings.h"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <set>

#include "base/text.h"

namespace sonde::store {
namespace {

// setenv may free the array that another thread's getenv is walking. So a whole array is swapped in, and none is freed.
struct SwappedEnvironment {
  std::mutex mutex;
  std::condition_variable is_free;
  int users = 0;
  char** original = nullptr;
  std::vector<std::string> settings;
  std::set<std::string> kept_texts;
  std::set<std::vector<const char*>> kept_arrays;
};

SwappedEnvironment& swapped_environment() {
  static SwappedEnvironment environment;
  return environment;
}

std::string_view name_of_setting(std::string_view setting) { return take_until(setting, '='); }

}  // namespace

DebuginfodSettings::DebuginfodSettings(std::vector<std::string> settings) {
  SwappedEnvironment& state = swapped_environment();
  std::unique_lock lock(state.mutex);
  state.is_free.wait(lock, [&] { return state.users == 0 || state.settings == settings; });
  if (state.users++ > 0) return;

  std::vector<const char*> array;
  for (char** entry = environ; entry && *entry; ++entry) {
    if (std::ranges::count(settings, name_of_setting(*entry), name_of_setting) == 0) array.push_back(*entry);
  }
  for (const std::string& setting : settings) array.push_back(state.kept_texts.insert(setting).first->c_str());
  array.push_back(nullptr);
  state.settings = std::move(settings);
  state.original = std::exchange(environ, const_cast<char**>(state.kept_arrays.insert(array).first->data()));
}

DebuginfodSettings::~DebuginfodSettings() {
  SwappedEnvironment& state = swapped_environment();
  const std::lock_guard lock(state.mutex);
  if (--state.users > 0) return;
  environ = state.original;
  state.is_free.notify_all();
}

std::string DebuginfodSettings::of_user(std::string_view name) {
  SwappedEnvironment& state = swapped_environment();
  const std::lock_guard lock(state.mutex);
  for (char** entry = state.users > 0 ? state.original : environ; entry && *entry; ++entry) {
    std::string_view value = *entry;
    if (take_until(value, '=') == name) return std::string(trim(value));
  }
  return {};
}

}  // namespace sonde::store
