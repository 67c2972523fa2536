// A metric's arithmetic over events, in the language of perf's MetricExpr.
#pragma once
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"

namespace sonde::events {

// What the names in a formula mean, where they are not events.
struct FormulaScope {
  std::function<std::optional<std::string>(const std::string& name)> formula_of_metric;
  std::function<std::optional<double>(const std::string& name)> constant;  // Such as "smt_on", for #smt_on.
  std::function<bool(const std::string& event)> has_event;
  std::function<bool(const std::string& identifier)> is_cpu;
};

class Formula {
 public:
  struct Operand {
    double value = 0;
    double sources = 1;  // How many PMUs were summed for it.
  };

  // Other metrics are expanded, and a choice that the machine decides is made now. The error has only a cause.
  static Result<Formula> compile(std::string_view text, const FormulaScope& scope);

  // Those that the result depends on, as -e would take them, in the order of their first use.
  const std::vector<std::string>& events() const { return events_; }
  // One operand for each event. NaN if one that is needed is, or after a division by zero.
  double evaluate(std::span<const Operand> operands) const;

 private:
  class Compiler;
  enum class Operation {
    number,
    event,
    sources,
    add,
    subtract,
    multiply,
    divide,
    remainder,
    less,
    greater,
    both,
    either,
    differ,
    min,
    max,
    ratio,
    choose,
  };
  struct Node {
    Operation operation = Operation::number;
    double number = 0;
    size_t event = 0;
    std::vector<size_t> inputs;  // Earlier nodes.
  };

  static double apply(Operation operation, std::span<const double> inputs);
  void keep_only_needed(size_t root);

  std::vector<Node> nodes_;  // The last is the result.
  std::vector<std::string> events_;
};

}  // namespace sonde::events
