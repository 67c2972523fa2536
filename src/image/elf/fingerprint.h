// Tells apart programs that have one build id, or none. It reads only a few dozen pages, however large the file is, so
// a recorder can take it for every file that is mapped. It has the shape of a build id, so that the cache can go by it.
//
//   checksum of the code (4) | size (8) | checksum of the file's two ends (4) | checksum of its time (4)
#pragma once
#include "image/elf/elf_file.h"

namespace sonde::image {

// The time counts only for a file that has no build id and is too large to be read whole.
BuildId fingerprint_of(const ElfFile& file);

// Whether two fingerprints are of one file, or of copies of it.
bool is_same_content(const BuildId& one, const BuildId& other);
// Whether they can be of one program, before and after it was stripped.
bool is_same_code(const BuildId& one, const BuildId& other);

}  // namespace sonde::image
