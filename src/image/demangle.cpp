#include "image/demangle.h"

#include <optional>
#include <stdexcept>

// Without this libiberty declares a basename() that clashes with the C library's.
#define HAVE_DECL_BASENAME 1
#include <algorithm>
#include <cstdlib>
#include <memory>

#include <libiberty/demangle.h>

#include "image/joined_names.h"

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

std::optional<std::string> take_allocated(char* text) {
  const std::unique_ptr<char, decltype(&std::free)> owned(text, std::free);
  return text ? std::optional<std::string>(text) : std::nullopt;
}

// libiberty cannot be stopped in one of these, and each back reference can double the work.
std::optional<std::string> demangle_d(std::string_view name, bool with_parameters) {
  constexpr int max_back_references = 24;
  if (std::ranges::count(name, 'Q') > max_back_references || name.size() > 1024) return std::nullopt;
  const size_t suffix = std::min(name.size(), name.find('.'));
  auto text = take_allocated(dlang_demangle(std::string(name.substr(0, suffix)).c_str(), DMGL_DLANG));
  if (!text) return std::nullopt;
  if (!with_parameters && text->ends_with(')')) text->resize(std::min(text->rfind('('), text->size()));
  return *text += name.substr(suffix);
}

std::optional<std::string> demangle_plain(std::string_view name, bool with_parameters, AmbiguousLanguages languages) {
  if (name.size() > longest_mangled_name) return std::nullopt;
  if (name.starts_with("_R") || name.starts_with("_ZN")) {
    if (auto text = demangle_rust(name)) return text;
  }
  if (name.starts_with("_Z") || name.starts_with("_GLOBAL_"))
    return run_demangler(cplus_demangle_v3_callback, name, DMGL_NO_RECURSE_LIMIT | (with_parameters ? DMGL_PARAMS : 0));
  if (name.starts_with("_D")) return demangle_d(name, with_parameters);
  for (const auto demangler : {demangle_ocaml, demangle_fortran, demangle_objective_c}) {
    if (auto text = demangler(name)) return text;
  }
  if (auto text = languages.haskell ? demangle_haskell(name) : std::nullopt) return text;
  return languages.ada ? demangle_ada(name) : demangle_pascal(name, with_parameters);
}

}  // namespace

void AmbiguousLanguages::note_symbol(std::string_view name) {
  ada |= name.starts_with("__gnat_");
  haskell |= name.starts_with("stg_") && name.ends_with("_info");
}

std::string demangle(std::string_view name, bool with_parameters, AmbiguousLanguages languages) {
  const size_t suffix = std::min(name.size(), name.find('@'));
  auto text = demangle_plain(name.substr(0, suffix), with_parameters, languages);
  if (!text) return std::string(name);
  *text += name.substr(suffix);
  return *std::move(text);
}

}  // namespace sonde::image
