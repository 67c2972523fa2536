#include "cli/config.h"
#include "events/metrics/formula.h"
#include "events/plan.h"
#include "events/sample_condition.h"
#include "fuzz/targets.h"
#include "support/machines.h"

namespace sonde::fuzz {

// As the text of -e on a machine with two kinds of core, as a filter, and as a metric's formula.
void events(ByteSpan input) {
  static testing::FakeKernel kernel(testing::machines::alder_lake());
  Output said;
  Notes notes(said);
  const std::string text(as_text(input));
  events::Selection selection;
  selection.requests.push_back({text});
  (void)events::plan_sampling(kernel, selection, {}, {.threads = {100}}, notes);
  perfdata::Attr every_field;
  every_field.sample_type = UINT64_MAX;
  if (const auto condition = events::SampleCondition::parse(text, every_field)) condition->is_met_by({});

  const auto yes = [](const std::string&) { return true; };
  const events::FormulaScope scope{
      [&](const std::string& name) { return name == "self" ? std::optional(text) : std::nullopt; },
      [](const std::string&) { return std::optional(1.0); }, yes, yes};
  if (const auto formula = events::Formula::compile(text, scope)) {
    formula->evaluate(std::vector<events::Formula::Operand>(formula->events().size(), {1}));
  }
}

// Whatever a file holds, a value that is set in it can be read back.
void config(ByteSpan input) {
  Output said;
  Notes notes(said);
  const std::string_view text = as_text(input), value = text.substr(text.size() / 2);
  cli::Config settings;
  settings.read_text(cli::with_setting(text, "a.b", value).value(), "rc", notes);
  require(text.find('\0') != text.npos || (settings.find("a.b") && settings.find("a.b")->value == value));
}

}  // namespace sonde::fuzz
