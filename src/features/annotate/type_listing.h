// `annotate --data-type`: each type that the samples touch, with the share of each member.
#pragma once
#include "base/output.h"
#include "profile/annotation/code_samples.h"
#include "profile/data_types/data_types.h"
#include "text/annotation_text.h"

namespace sonde::features {

struct TypeChoice {
  std::string name;  // With or without "struct ". Empty for all.
  double min_percent = 0;
};

// Each of the events gets a column.
Result<> print_sampled_types(Output& out, profile::DataTypes& types,
                             std::span<const profile::SampledFunction* const> functions,
                             std::span<const uint32_t> events, const TypeChoice& choice,
                             const text::AnnotationStyle& style);

}  // namespace sonde::features
