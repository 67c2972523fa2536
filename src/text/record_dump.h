// Every record of a recording, as bytes and as fields: the text of -D.
//
// The reader shows records in file order, but a sample's thread and file are known only in time order. So the
// kernel's records wait here, as they were stored, until a pass reaches them.
#pragma once
#include <map>

#include "base/output.h"
#include "perfdata/metadata.h"
#include "perfdata/reading/batch.h"

namespace sonde::text {

class RecordDump {
 public:
  explicit RecordDump(Output& out) : out_(out) {}

  // As the reader's observer.
  void observe(perfdata::Record record, uint64_t offset, const perfdata::Metadata& metadata);
  // Prints all that waits, up to and including the stored form of this record.
  void print_through(const perfdata::OrderedRecord& record, const perfdata::Metadata& metadata);
  void print_rest(const perfdata::Metadata& metadata);

 private:
  struct Waiting {
    uint64_t offset;
    Bytes bytes;
  };

  perfdata::RecordType print_earliest(const perfdata::Metadata& metadata);
  void print(perfdata::Record record, uint64_t offset, const perfdata::Metadata& metadata);

  Output& out_;
  std::multimap<uint64_t, Waiting> waiting_;  // By time.
  std::vector<std::string> register_names_;
};

}  // namespace sonde::text
