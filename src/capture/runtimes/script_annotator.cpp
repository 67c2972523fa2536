#include "capture/runtimes/script_annotator.h"

#include <sys/mman.h>

#include "perfdata/extension_record.h"
#include "stream/record_sink.h"

namespace sonde::capture {

// Null for any other address.
const image::ScriptImage* ScriptAnnotator::describe(uint64_t address, Bytes& out) {
  if (!image::is_script_address(address) || image::script_slot_of(address) >= runtimes_.images().size()) return nullptr;
  const image::ScriptImage& functions = *runtimes_.images()[image::script_slot_of(address)];
  if (described_.contains(address)) return &functions;
  const image::ScriptImage::Entry* entry = functions.entry_at(RuntimeAddress{address});
  if (!entry) return nullptr;
  if (described_.insert(entry->place.start).second) {
    const image::ScriptFunction& function = entry->function;
    perfdata::encode_script_function({entry->place.start, function.first_line, function.last_line, functions.language(),
                                      function.name, function.file},
                                     stream::timeless_origin, layout_, out);
  }
  described_.insert(address);
  return &functions;
}

void ScriptAnnotator::add(const perfdata::Sample& sample, Bytes& out,
                          const std::function<void(const perfdata::MmapRecord&)>& mapped) {
  if (runtimes_.is_empty()) return;
  // The callchains of wakers are in here, on whatever boundary.
  for (size_t at = 0; at + sizeof(uint64_t) <= sample.aux.size(); at += sizeof(uint32_t))
    describe(load<uint64_t>(&sample.aux[at]), out);
  const image::ScriptImage* last = nullptr;
  for (size_t index = 0; index < sample.callchain.size(); ++index) {
    const image::ScriptImage* functions = describe(sample.callchain[index], out);
    if (!functions || std::exchange(last, functions) == functions) continue;
    const uint32_t bit = 1U << image::script_slot_of(raw(functions->start()));
    uint32_t& slots = mapped_slots_[sample.pid];
    if ((std::exchange(slots, slots | bit) & bit) != 0) continue;
    const perfdata::MmapRecord mmap{.pid = sample.pid,
                                    .tid = sample.tid,
                                    .start = raw(functions->start()),
                                    .length = image::script_slot_size,
                                    .path = functions->path(),
                                    .build_id = functions->build_id(),
                                    .protection = PROT_READ | PROT_EXEC,
                                    .flags = MAP_PRIVATE};
    perfdata::encode_side_band(mmap, {.pid = sample.pid, .tid = sample.tid, .time = sample.time, .cpu = 0}, layout_,
                               out);
    mapped(mmap);
  }
}

}  // namespace sonde::capture
