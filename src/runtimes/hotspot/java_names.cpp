#include "runtimes/hotspot/java_names.h"

#include <algorithm>

namespace sonde::runtimes::hotspot {
namespace {

std::string_view without_run_suffix(std::string_view class_name) {
  constexpr std::string_view lambda = "$$Lambda";
  const size_t address = class_name.rfind("+0x");
  if (address == class_name.npos) return class_name;
  const size_t mark = class_name.rfind(lambda, address);  // Until JDK 20 a serial number follows it.
  return class_name.substr(0, mark == class_name.npos ? address : mark + lambda.size());
}

std::string_view primitive_named(char letter) {
  constexpr std::string_view letters = "BCDFIJSZ";
  constexpr std::string_view names[] = {"byte", "char", "double", "float", "int", "long", "short", "boolean"};
  const size_t index = letters.find(letter);
  return index == letters.npos ? "?" : names[index];
}

// Takes one type from the front of `types`, which is not empty.
void append_type(std::string_view& types, std::string& text) {
  const size_t dimensions = std::min(types.find_first_not_of('['), types.size() - 1);
  types.remove_prefix(dimensions);
  if (types.front() == 'L') {
    const std::string_view path = types.substr(1, types.find(';') - 1);
    text += path.substr(path.rfind('/') + 1);
    types.remove_prefix(std::min(types.size(), path.size() + 2));
  } else {
    text += primitive_named(types.front());
    types.remove_prefix(1);
  }
  for (size_t count = 0; count < dimensions; ++count) text += "[]";
}

}  // namespace

std::string method_title(std::string_view class_name, std::string_view name, std::string_view descriptor) {
  std::string title(without_run_suffix(class_name));
  std::ranges::replace(title, '/', '.');
  title.append(".").append(name).append("(");
  std::string_view types = descriptor.substr(0, descriptor.rfind(')'));
  if (types.starts_with('(')) types.remove_prefix(1);
  while (!types.empty()) {
    append_type(types, title);
    if (!types.empty()) title += ", ";
  }
  return title + ")";
}

std::string source_path(std::string_view class_name, std::string_view file) {
  if (file.empty()) return {};
  return std::string(class_name.substr(0, class_name.rfind('/') + 1)).append(file);
}

}  // namespace sonde::runtimes::hotspot
