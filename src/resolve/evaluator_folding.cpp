#include "resolve/evaluator_folding.h"

namespace sonde::resolve {
namespace {

bool is_script(const Dso* dso) { return dso && dso->kind() == Dso::Kind::script; }

// As "libpython3.12.so" is for "[python]". A program that has an interpreter linked into it keeps all its frames.
bool is_named_after(const Dso& binary, const Dso& script) {
  std::string_view name = binary.short_name();
  if (name.starts_with("lib")) name.remove_prefix(3);
  const std::string_view label = script.short_name();
  // The JVM is no interpreter in this sense, and libjava is a library like any other.
  return label.size() > 2 && label != "[java]" && name.starts_with(label.substr(1, label.size() - 2));
}

}  // namespace

void fold_evaluator(std::span<const FrameId> stack, const FrameTable& frames, std::vector<FrameId>& folded) {
  const auto dso_at = [&](size_t index) { return index < stack.size() ? frames[stack[index]].dso : nullptr; };
  folded.clear();
  for (size_t start = 0, end = 0; start < stack.size(); start = end) {
    const Dso* dso = dso_at(start);
    while (end < stack.size() && dso_at(end) == dso) ++end;
    const auto is_folded_into = [dso](const Dso* neighbour) {
      return is_script(neighbour) && is_named_after(*dso, *neighbour);
    };
    if (!dso || dso->kind() != Dso::Kind::file || !(is_folded_into(dso_at(start - 1)) || is_folded_into(dso_at(end))))
      folded.insert(folded.end(), stack.begin() + start, stack.begin() + end);
  }
}

}  // namespace sonde::resolve
