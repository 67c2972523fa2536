#include "resolve/sampled_dsos.h"

#include <set>

namespace sonde::resolve {
namespace {

void intern_frames_of(const perfdata::Sample& sample, const perfdata::Attr& attr, Resolver& resolver) {
  resolver.sampled_frame(sample);
  resolver.stack(sample, attr);
  for (size_t index = 0; index < sample.branches.size(); ++index) {
    resolver.frame_in_any_mode(RuntimeAddress{sample.branches[index].from});
    resolver.frame_in_any_mode(RuntimeAddress{sample.branches[index].to});
  }
  if (sample.addr != 0) resolver.frame_in_any_mode(RuntimeAddress{sample.addr});
}

}  // namespace

Result<std::vector<const Dso*>> sampled_dsos(Recording& recording) {
  SONDE_TRY(recording.run({.take = [&](Records records, Worker& worker) {
    for (const perfdata::OrderedRecord& record : records) {
      worker.decoder.for_each_sample(record, [&](uint32_t event, const perfdata::Sample& sample) {
        worker.resolver.enter(sample.pid, sample.tid, record.order);
        intern_frames_of(sample, recording.metadata().events[event].attr, worker.resolver);
      });
    }
  }}));
  std::set<const Dso*> distinct;
  for (uint32_t id = 0; id < recording.frames().size(); ++id) distinct.insert(recording.frames()[FrameId{id}].dso);
  distinct.erase(nullptr);
  std::vector<const Dso*> dsos(distinct.begin(), distinct.end());
  std::ranges::sort(dsos, {}, [](const Dso* dso) { return std::tie(dso->path(), dso->identity().build_id); });
  return dsos;
}

}  // namespace sonde::resolve
