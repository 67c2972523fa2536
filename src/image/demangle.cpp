#include "image/demangle.h"

#include <optional>
#include <stdexcept>

// Without this libiberty declares a basename() that clashes with the C library's.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

namespace sonde::image {
namespace {

// The demangler's stack use grows with the name, and back references let a short name spell an endless one.
constexpr size_t longest_mangled_name = 8 << 10;
constexpr size_t longest_demangled_name = 256 << 10;

using Demangler = int (*)(const char*, int, demangle_callbackref, void*);

void append_piece(const char* piece, size_t size, void* to) {
  auto& text = *static_cast<std::string*>(to);
  // The demanglers have no other way to be stopped.
  if (text.size() + size > longest_demangled_name) throw std::length_error("demangled name");
  text.append(piece, size);
}

std::optional<std::string> run_demangler(Demangler demangler, std::string_view name, int options) {
  std::string text;
  try {
    if (demangler(std::string(name).c_str(), options, append_piece, &text)) return text;
  } catch (const std::length_error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

// Rust's older scheme is C++'s with a hash at the end, so this is tried first.
std::optional<std::string> demangle_rust(std::string_view name) {
  name = name.substr(0, name.find(".llvm."));
  const bool legacy = name.starts_with("_ZN");
  if (legacy && name.find("17h") == std::string_view::npos) return std::nullopt;
  // What the compiler appends, such as ".cold". A legacy name has dots of its own, before its hash.
  const size_t suffix = std::min(name.size(), name.find('.', legacy ? name.rfind("17h") : 0));
  auto text = run_demangler(rust_demangle_callback, name.substr(0, suffix), DMGL_NO_OPTS);
  if (text) *text += name.substr(suffix);
  return text;
}

std::optional<std::string> demangle_plain(std::string_view name, bool with_parameters) {
  if (name.size() > longest_mangled_name) return std::nullopt;
  if (name.starts_with("_R") || name.starts_with("_ZN")) {
    if (auto text = demangle_rust(name)) return text;
  }
  if (!name.starts_with("_Z") && !name.starts_with("_GLOBAL_")) return std::nullopt;
  return run_demangler(cplus_demangle_v3_callback, name, DMGL_NO_RECURSE_LIMIT | (with_parameters ? DMGL_PARAMS : 0));
}

}  // namespace

std::string demangle(std::string_view name, bool with_parameters) {
  const size_t suffix = std::min(name.size(), name.find('@'));
  auto text = demangle_plain(name.substr(0, suffix), with_parameters);
  if (!text) return std::string(name);
  *text += name.substr(suffix);
  return *std::move(text);
}

}  // namespace sonde::image
