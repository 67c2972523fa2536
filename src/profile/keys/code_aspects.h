// The ways to describe a place in code. Each serves the sampled address, the ends of a branch, and data addresses.
#pragma once
#include "profile/keys/sort_key.h"

namespace sonde::profile {

CodeAspect dso_aspect(const KeyOptions& options);
CodeAspect symbol_aspect(const KeyOptions& options);
CodeAspect symbol_offset_aspect(const KeyOptions& options);
CodeAspect symbol_size_aspect(const KeyOptions& options);
CodeAspect source_line_aspect(const KeyOptions& options);
CodeAspect source_file_aspect(const KeyOptions& options);

// The lines of a call graph.
enum class GraphKey { function, address, source_line };
CodeAspect graph_label_aspect(GraphKey key, const KeyOptions& options);

// "libc.so.6[2724a]", which stands in for a source line that is not known. The frame must have a dso.
std::string address_in_file(const resolve::FrameKey& frame);

// The real function at a frame, with the innermost source line. Looks up no more than is asked for.
CodeSite place_of(resolve::FrameId frame, const resolve::FrameTable& frames, bool with_function, bool with_source);

}  // namespace sonde::profile
