#include "command/typed_command.h"

#include "base/text.h"
#include "command/dispatch.h"

namespace sonde::command {

std::vector<std::string> typed_without_arguments(const Context& context, std::span<const std::string> workload) {
  std::vector<std::string> words = context.command_line;
  if (!workload.empty()) words.resize(words.size() - std::min(words.size(), workload.size() - 1));
  return words;
}

TypedCommand::TypedCommand(const CommandCatalog& catalog, std::vector<std::string> words, bool are_arguments_wanted)
    : words_(std::move(words)), has_arguments_(are_arguments_wanted) {
  if (words_.empty()) return;
  const CommandLineShape shape = find_shape(catalog, std::span(words_).subspan(1));
  const size_t program = 1 + shape.own_words;
  if (shape.measures_its_operands) title_start_ = program;
  has_arguments_ |= shape.asks_for_command_lines;
  if (!has_arguments_) words_.resize(std::min(words_.size(), program + shape.has_operands));
}

std::string TypedCommand::title() const {
  if (words_.size() < 2) return {};
  const std::string_view first = title_start_ == 0 ? base_name(words_[0]) : words_[title_start_];
  std::string title(first);
  for (const std::string& word : std::span(words_).subspan(title_start_ + 1)) title += " " + word;
  return printable(title);
}

}  // namespace sonde::command
