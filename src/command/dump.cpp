#include "command/dump.h"

#include "base/text.h"
#include "text/record_counts.h"

namespace sonde::command {

Dump::Dump(InputOptions& input, Output& out, bool is_sorted) : out_(out) {
  input.recording.threads = 1;
  input.recording.reading.batch_bytes = 1;  // Records then come out as soon as a round has settled them.
  input.recording.reading.observer = [this, is_sorted](perfdata::Record record, uint64_t offset,
                                                       const perfdata::Metadata& metadata) {
    records_.observe(record, offset, metadata);
    if (!is_sorted) records_.print_rest(metadata);
  };
}

void Dump::print(const perfdata::OrderedRecord& record, const resolve::Recording& recording, resolve::Worker& worker) {
  records_.print_through(record, recording.metadata());
  perfdata::SampleDecoder(recording.metadata().events).for_each_sample(record, [&](uint32_t, const auto& sample) {
    const resolve::Thread& thread = worker.resolver.enter(sample.pid, sample.tid, record.order);
    const resolve::Dso* dso = recording.frames()[worker.resolver.sampled_frame(sample)].dso;
    out_.print(" ... thread: {}:{}\n", printable(*thread.name), thread.tid);
    out_.print(" ...... dso: {}\n", dso ? printable(dso->path()) : "<not found>");
  });
}

void Dump::finish(const resolve::Recording& recording) { records_.print_rest(recording.metadata()); }

cli::Option dump_option(bool* wanted) { return {'D', "dump-raw-trace", wanted, "Only dump every record"}; }

Result<> dump_recording(InputOptions& input, Context& context, bool is_sorted) {
  Dump dump(input, context.out, is_sorted);
  context.page();
  const auto recording = SONDE_TRY(input.open(context));
  SONDE_TRY(recording->run({.take =
                                [&](resolve::Records records, resolve::Worker& worker) {
                                  if (!is_sorted) return;
                                  for (const auto& record : records) dump.print(record, *recording, worker);
                                },
                            .finish_in_order = [&](resolve::Worker&) { return !context.out.failed(); }}));
  dump.finish(*recording);
  text::print_record_counts(context.out, recording->metadata(), recording->counts());
  return {};
}

}  // namespace sonde::command
