// Reads the header, attrs and features of a recording in file mode. file_format.h has the layout.
#pragma once
#include "base/notes.h"
#include "perfdata/metadata.h"
#include "perfdata/reading/storage.h"

namespace sonde::perfdata {

struct Signature {
  ByteOrder order;
  bool is_pipe;
};

// From the first bytes. For anything but a recording, the error says what it looks like.
Result<Signature> read_signature(ByteSpan start, const std::string& name);

struct StoredFile {
  std::string name;
  std::shared_ptr<const Storage> storage;
  uint64_t size;
};

struct DataRange {
  uint64_t begin;
  uint64_t end;
  bool is_cut;
};

// The byte order is that of `metadata.features`.
Result<DataRange> read_file_header(const StoredFile& file, Metadata& metadata, Notes& notes);

}  // namespace sonde::perfdata
