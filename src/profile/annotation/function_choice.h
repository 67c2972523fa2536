// Which of the sampled functions a typed name means.
#pragma once
#include "profile/annotation/code_samples.h"

namespace sonde::profile {

// `typed` is a name as a report shows it, a mangled one, one without its parameters, template arguments or outer
// scopes, or the address that stands for stripped code. The closest kind of match wins. Clones of a function, and its
// namesakes in other files, come with it; different functions are an error that lists them.
Result<std::vector<SampledFunction>> choose_functions(std::span<const SampledFunction> sampled, std::string_view typed);

}  // namespace sonde::profile
