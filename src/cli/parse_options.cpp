#include <getopt.h>

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/suggest.h"
#include "cli/options.h"

namespace sonde::cli {
namespace {

using Takes = Action::Takes;

// One way to write an option: its name, or its negation.
struct Spelling {
  std::string name;
  const Option* option;
  bool negated;
};

constexpr int first_spelling_code = 256;
constexpr int operand_code = 1;

std::vector<Spelling> spellings_of(const OptionTable& table) {
  std::vector<Spelling> spellings;
  for (const Option& option : table) {
    if (!option.name.empty()) spellings.push_back({std::string(option.long_name()), &option, false});
  }
  for (const Option& option : table) {
    if (option.name.empty() || !option.action.negate) continue;
    const std::string name(option.long_name());
    std::string opposite = name.starts_with("no-") ? name.substr(3) : "no-" + name;
    if (std::ranges::find(spellings, opposite, &Spelling::name) == spellings.end()) {
      spellings.push_back({std::move(opposite), &option, true});
    }
  }
  return spellings;
}

int argument_kind(Takes takes) {
  if (takes == Takes::nothing) return no_argument;
  return takes == Takes::value ? required_argument : optional_argument;
}

class Parser {
 public:
  Parser(const OptionTable& table, std::span<const std::string> words, Operands operands)
      : table_(table),
        spellings_(spellings_of(table)),
        keeps_dashes_(operands == Operands::anywhere_before_dashes),
        letters_(operands == Operands::end_the_options ? "+:" : "-:") {
    words_.insert(words_.end(), words.begin(), words.end());
    for (std::string& word : words_) argv_.push_back(word.data());
    argv_.push_back(nullptr);
    for (const Option& option : table) {
      if (option.letter) letters_ += option.letter + std::string(argument_kind(option.action.takes), ':');
    }
    for (const Spelling& spelling : spellings_) {
      const int kind = spelling.negated ? no_argument : argument_kind(spelling.option->action.takes);
      names_.push_back({spelling.name.c_str(), kind, nullptr, first_spelling_code + static_cast<int>(names_.size())});
    }
    names_.push_back({});
  }

  Result<std::vector<std::string>> parse() {
    std::vector<std::string> operands;
    ::optind = 0;  // Makes getopt start afresh.
    for (int code;
         (code = ::getopt_long(words_.size(), argv_.data(), letters_.c_str(), names_.data(), nullptr)) != -1;) {
      if (code == operand_code) {
        operands.emplace_back(::optarg);
      } else if (code == ':' || code == '?') {
        return mistake(code == ':');
      } else {
        SONDE_TRY(apply(spelling_for(code)));
      }
    }
    if (keeps_dashes_ && words_[::optind - 1] == "--") --::optind;
    operands.insert(operands.end(), words_.begin() + ::optind, words_.end());
    return operands;
  }

 private:
  Spelling spelling_for(int code) const {
    if (code >= first_spelling_code) {
      Spelling spelling = spellings_[code - first_spelling_code];
      spelling.name.insert(0, "--");
      return spelling;
    }
    const auto option = std::ranges::find(table_, code, &Option::letter);
    return {{'-', static_cast<char>(code)}, option == table_.end() ? nullptr : &*option, false};
  }

  Result<> apply(const Spelling& spelling) {
    const Action& action = spelling.option->action;
    if (action.support == Action::Support::refused) {
      return fail_usage(fmt::format("perf's option {} is not supported", spelling.name), {},
                        "--help lists the options that are");
    }
    if (spelling.negated) {
      action.negate();
      return {};
    }
    const char* value = ::optarg;
    if (!value && action.takes == Takes::following_value && argv_[::optind] && argv_[::optind][0] != '-') {
      value = argv_[::optind++];
    }
    Result<> applied = action.apply(value ? value : "");
    if (!applied && applied.error().what.empty()) {
      applied.error().what = fmt::format("cannot use '{}' for {}", value ? value : "", spelling.name);
    }
    return applied;
  }

  Failure mistake(bool lacks_value) const {
    const std::string see_help = "--help lists the options";
    if (::optopt == 0) return unknown_name(see_help);
    const Spelling spelling = spelling_for(::optopt);
    if (!spelling.option) return fail_usage("unknown option " + spelling.name, {}, see_help);
    return fail_usage(fmt::format("{} {}", spelling.name, lacks_value ? "needs a value" : "takes no value"), {},
                      std::string(spelling.option->help));
  }

  Failure unknown_name(const std::string& otherwise) const {
    const std::string& word = words_[::optind - 1];
    const std::string typed = word.substr(0, word.find('='));
    std::vector<std::string> known, completions;
    for (const Spelling& spelling : spellings_) {
      const std::string name = "--" + spelling.name;
      if (spelling.option->action.support == Action::Support::full) known.push_back(name);
      if (name.starts_with(typed)) completions.push_back(name);
    }
    if (completions.size() > 1) {
      return fail_usage(typed + " is ambiguous", fmt::format("it could be {}", fmt::join(completions, " or ")));
    }
    return fail_usage("unknown option " + typed, {}, did_you_mean(typed, known, otherwise));
  }

  const OptionTable& table_;
  std::vector<Spelling> spellings_;
  bool keeps_dashes_;
  std::string letters_;
  std::vector<::option> names_;
  std::vector<std::string> words_{"sonde"};
  std::vector<char*> argv_;
};

}  // namespace

Result<std::vector<std::string>> parse_options(const OptionTable& table, std::span<const std::string> words,
                                               Operands operands) {
  return Parser(table, words, operands).parse();
}

}  // namespace sonde::cli
