// Libraries that are loaded when first needed, so that sonde starts quickly and runs without them.
//
//   struct Libfoo : SharedLibrary {
//     Libfoo() : SharedLibrary({"libfoo.so.2", "libfoo.so.1"}, "libfoo2") {}
//     SONDE_IMPORT(open, foo_open);
//   };
//   const Libfoo& foo = *SONDE_TRY(load_library<Libfoo>("cannot read foo files"));
#pragma once
#include <dlfcn.h>

#include <string>
#include <vector>

#include "base/result.h"

// Declares a member that points to the library's `function`, with the type that its header gives.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define SONDE_IMPORT(member, function) decltype(function)* member = require<decltype(function)>(#function)

namespace sonde {

// It stays loaded until the process ends.
class SharedLibrary {
 public:
  // Takes the first of `sonames` that loads. `package` is what a user who has none should install.
  SharedLibrary(const std::vector<std::string>& sonames, std::string package) : package_(std::move(package)) {
    for (const std::string& soname : sonames) {
      handle_ = ::dlopen(soname.c_str(), RTLD_LAZY | RTLD_LOCAL);
      if (handle_) {
        soname_ = soname;
        problem_.clear();
        return;
      }
      if (problem_.empty()) problem_ = ::dlerror();
    }
  }

  // Null if the library lacks it.
  template <typename Function>
  Function* find(const std::string& name) const {
    return handle_ ? reinterpret_cast<Function*>(::dlsym(handle_, name.c_str())) : nullptr;
  }

  // Fails as `what` unless the library is there, with every required function.
  Result<> check(std::string what) const {
    if (handle_ && problem_.empty()) return {};
    return fail(std::move(what), problem_, "install " + package_);
  }

 protected:
  template <typename Function>
  Function* require(const std::string& name) {
    auto* const function = find<Function>(name);
    if (!function && problem_.empty()) problem_ = soname_ + " has no function " + name;
    return function;
  }

 private:
  void* handle_ = nullptr;
  std::string soname_;
  std::string package_;
  std::string problem_;
};

// The one `Library` of the process. Safe across threads.
template <std::derived_from<SharedLibrary> Library>
Result<const Library*> load_library(std::string what) {
  static const Library library;
  return library.check(std::move(what)).map([] { return &library; });
}

}  // namespace sonde
