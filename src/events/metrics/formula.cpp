#include "events/metrics/formula.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::events {

class Formula::Compiler {
 public:
  Compiler(Formula& formula, const FormulaScope& scope) : formula_(formula), scope_(scope) {}

  Result<size_t> whole(std::string_view text) {
    const std::string_view outer = std::exchange(rest_, text);
    const size_t node = SONDE_TRY(choice());
    if (!trim(rest_).empty()) return expected("an operator");
    rest_ = outer;
    return node;
  }

 private:
  struct Operator {
    char sign;
    int strength;
    Operation operation;
  };
  static constexpr Operator operators[] = {
      {'|', 1, Operation::either},    {'^', 2, Operation::differ},   {'&', 3, Operation::both},
      {'<', 4, Operation::less},      {'>', 4, Operation::greater},  {'+', 5, Operation::add},
      {'-', 5, Operation::subtract},  {'*', 6, Operation::multiply}, {'/', 6, Operation::divide},
      {'%', 6, Operation::remainder},
  };
  static constexpr int deepest_nesting = 200;

  // VALUE if CONDITION else OTHER
  Result<size_t> choice() {
    if (++depth_ > deepest_nesting) return fail({}, "it refers to itself, or is nested too deeply");
    size_t node = SONDE_TRY(binary(0));
    if (accept_word("if")) {
      const size_t condition = SONDE_TRY(binary(0));
      if (!accept_word("else")) return expected("'else'");
      const size_t other = SONDE_TRY(choice());
      const Node& decider = formula_.nodes_[condition];
      const bool is_decided = decider.operation == Operation::number;
      node = is_decided ? (decider.number != 0 ? node : other) : combine(Operation::choose, {node, other, condition});
    }
    --depth_;
    return node;
  }

  Result<size_t> binary(int weaker) {
    size_t left = SONDE_TRY(signed_value());
    for (;;) {
      const auto* found = std::ranges::find(operators, peek(), &Operator::sign);
      if (found == std::end(operators) || found->strength <= weaker) return left;
      rest_.remove_prefix(1);
      const size_t right = SONDE_TRY(binary(found->strength));
      left = combine(found->operation, {left, right});
    }
  }

  Result<size_t> signed_value() {
    bool is_negative = false;
    while (accept('-')) is_negative = !is_negative;
    const size_t node = SONDE_TRY(value());
    return is_negative ? combine(Operation::subtract, {number(0), node}) : node;
  }

  Result<size_t> value() {
    if (accept('(')) return closed(SONDE_TRY(choice()));
    if (accept('#')) {
      const std::string constant = take_name();
      if (const auto known = scope_.constant(lower_case(constant))) return number(*known);
      return fail({}, fmt::format("#{} is not known on this machine", constant));
    }
    if (std::isdigit(peek() & 0xff) || peek() == '.') {
      double parsed = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), parsed);
      if (error != std::errc()) return expected("a number");
      rest_.remove_prefix(end - rest_.data());
      return number(parsed);
    }
    const std::string name = take_name();
    if (name.empty()) return expected("a number, an event or '('");
    return accept('(') ? call(name) : named(name);
  }

  Result<size_t> named(const std::string& name) {
    if (const auto done = metrics_.find(name); done != metrics_.end()) return done->second;
    const auto text = scope_.formula_of_metric(name);
    if (!text) return event(Operation::event, name);
    const size_t node = SONDE_TRY(whole(*text));
    return metrics_[name] = node;
  }

  Result<size_t> call(const std::string& function) {
    if (function == "source_count") return closed(event(Operation::sources, take_name()));
    if (function == "has_event") return closed(number(scope_.has_event(take_name())));
    if (function == "strcmp_cpuid_str") return closed(number(scope_.is_cpu(take_name())));
    if (function != "min" && function != "max" && function != "d_ratio") {
      return fail({}, fmt::format("there is no function '{}'", function));
    }
    const size_t first = SONDE_TRY(choice());
    if (!accept(',')) return expected("a comma");
    const size_t second = SONDE_TRY(choice());
    const Operation operation =
        function == "min" ? Operation::min : (function == "max" ? Operation::max : Operation::ratio);
    return closed(combine(operation, {first, second}));
  }

  Result<size_t> closed(size_t node) { return accept(')') ? Result<size_t>(node) : expected("')'"); }

  // A formula needs '/' and '-' for itself, so an event is written with '@' for the one and "\-" for the other.
  std::string take_name() {
    std::string name;
    for (char c = peek(); !rest_.empty(); c = rest_.empty() ? '\0' : rest_.front()) {
      if (c == '\\' && rest_.size() > 1) {
        rest_.remove_prefix(1);
        name += rest_.front();
      } else if (std::isalnum(c & 0xff) || c == '_' || c == '.' || c == ':' || c == '@') {
        name += c == '@' ? '/' : c;
      } else {
        break;
      }
      rest_.remove_prefix(1);
    }
    return name;
  }

  size_t add(Node node) {
    formula_.nodes_.push_back(std::move(node));
    return formula_.nodes_.size() - 1;
  }
  size_t number(double value) { return add({.number = value}); }
  size_t event(Operation operation, const std::string& name) {
    formula_.events_.push_back(name);
    return add({.operation = operation, .event = formula_.events_.size() - 1});
  }
  size_t combine(Operation operation, std::vector<size_t> inputs) {
    std::vector<double> numbers;
    for (const size_t input : inputs) {
      if (formula_.nodes_[input].operation == Operation::number) numbers.push_back(formula_.nodes_[input].number);
    }
    if (numbers.size() == inputs.size()) return number(apply(operation, numbers));
    return add({.operation = operation, .inputs = std::move(inputs)});
  }

  char peek() {
    rest_ = trim(rest_);
    return rest_.empty() ? '\0' : rest_.front();
  }
  bool accept(char c) {
    if (peek() != c) return false;
    rest_.remove_prefix(1);
    return true;
  }
  bool accept_word(std::string_view word) {
    const std::string_view before = rest_;
    if (take_name() == word) return true;
    rest_ = before;
    return false;
  }
  Failure expected(std::string_view what) const {
    const std::string_view rest = trim(rest_).substr(0, 30);
    return fail({}, fmt::format("expected {} {}", what, rest.empty() ? "at its end" : fmt::format("at '{}'", rest)));
  }

  Formula& formula_;
  const FormulaScope& scope_;
  std::string_view rest_;
  std::map<std::string, size_t> metrics_;
  int depth_ = 0;
};

Result<Formula> Formula::compile(std::string_view text, const FormulaScope& scope) {
  Formula formula;
  const size_t root = SONDE_TRY(Compiler(formula, scope).whole(text));
  formula.keep_only_needed(root);
  return formula;
}

void Formula::keep_only_needed(size_t root) {
  nodes_.resize(root + 1);
  std::vector<bool> is_needed(nodes_.size());
  is_needed[root] = true;
  for (size_t index = nodes_.size(); index-- > 0;) {
    if (!is_needed[index]) nodes_[index] = {};
    for (const size_t input : nodes_[index].inputs) is_needed[input] = true;
  }
  const std::vector<std::string> mentioned = std::exchange(events_, {});
  for (Node& node : nodes_) {
    if (node.operation != Operation::event && node.operation != Operation::sources) continue;
    const std::string& name = mentioned[node.event];
    node.event = std::ranges::find(events_, name) - events_.begin();
    if (node.event == events_.size()) events_.push_back(name);
  }
}

double Formula::apply(Operation operation, std::span<const double> inputs) {
  const double a = inputs[0], b = inputs[1];
  if (operation == Operation::choose) return std::isnan(inputs[2]) ? NAN : (inputs[2] != 0 ? a : b);
  if (std::isnan(a) || std::isnan(b)) return NAN;
  switch (operation) {
    case Operation::add:
      return a + b;
    case Operation::subtract:
      return a - b;
    case Operation::multiply:
      return a * b;
    case Operation::divide:
      return b == 0 ? NAN : a / b;
    case Operation::remainder:
      return std::fmod(std::trunc(a), std::trunc(b));
    case Operation::less:
      return a < b;
    case Operation::greater:
      return a > b;
    case Operation::both:
      return a != 0 && b != 0;
    case Operation::either:
      return a != 0 || b != 0;
    case Operation::differ:
      return (a != 0) != (b != 0);
    case Operation::min:
      return std::min(a, b);
    case Operation::max:
      return std::max(a, b);
    case Operation::ratio:
      return b == 0 ? 0 : a / b;
    default:
      return NAN;
  }
}

double Formula::evaluate(std::span<const Operand> operands) const {
  std::vector<double> values, inputs;
  for (const Node& node : nodes_) {
    inputs.clear();
    for (const size_t input : node.inputs) inputs.push_back(values[input]);
    if (node.operation == Operation::event) {
      values.push_back(operands[node.event].value);
    } else if (node.operation == Operation::sources) {
      values.push_back(operands[node.event].sources);
    } else {
      values.push_back(inputs.empty() ? node.number : apply(node.operation, inputs));
    }
  }
  return values.back();
}

}  // namespace sonde::events
