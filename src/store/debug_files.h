// Where a system installs separate debug files, and how to tell that one belongs to a program.
#pragma once
#include <span>

#include "image/debug_source.h"

namespace sonde::store {

using DebugFile = std::shared_ptr<const image::ElfFile>;

// These are paths on the machine, or in the container, that ran the program.
std::string debug_file_path(const BuildId& id);
std::string debug_file_path(std::string_view recorded_path);
std::vector<std::string> debug_file_paths_by_name(const image::ElfFile& code, std::string_view recorded_path);

// False for a separate debug file, whose code sections are empty.
bool holds_code(const image::ElfFile& file);

// `shares_build_id` says that another program is known to have the same, which then proves nothing.
bool is_debug_file_of(const image::ElfFile& candidate, const image::ElfFile& code, bool shares_build_id);
// Of those that passed that test, the one that adds most to the program. Null if none adds anything.
DebugFile best_debug_file(std::span<const DebugFile> candidates, const image::ElfFile& code);

// For a container that still runs, with the root that container_root gave. Null if it has none.
DebugFile find_debug_file_in(const std::string& root, const image::ElfFile& code, const std::string& recorded_path);
DebugFile find_supplement_in(const std::string& root, const std::string& debug_path, const image::SupplementLink& link);

}  // namespace sonde::store
