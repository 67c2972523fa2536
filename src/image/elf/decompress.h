// The compression of debug sections, MiniDebugInfo and kernel modules.
#pragma once
#include <optional>

#include "base/bytes.h"

namespace sonde::image {

enum class Compression { zlib, gzip, xz, zstd };

// By the first bytes of a file. Empty if it is not compressed.
std::optional<Compression> compression_of_file(ByteSpan file);

// Empty if the data is damaged, or expands further than any real binary does. `size` is what the container claims.
std::optional<Bytes> decompress(Compression method, ByteSpan packed, std::optional<uint64_t> size = std::nullopt);

}  // namespace sonde::image
