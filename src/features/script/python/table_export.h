// For a script that sets perf_db_export_mode: samples as rows of tables. Each row comes before any that refers to it.
#pragma once
#include "features/script/plugins/sample_hook.h"
#include "features/script/python/handlers.h"
#include "features/script/python/script_input.h"
#include "perfdata/side_band.h"

namespace sonde::features::python {

class TableExport {
 public:
  TableExport(const ScriptInput& input, Handlers& handlers, bool with_chains);

  void add_sample(const HookedSample& hooked);
  void add_switch(const perfdata::SwitchRecord& change, const perfdata::Origin& origin, resolve::Moment moment);
  // For when each name began.
  void note(const perfdata::SideBand& record, uint64_t time);

 private:
  // Ids count from 1, and 0 stands for none.
  template <typename Key>
  class Ids {
   public:
    template <typename Announce>
    int64_t of(const Key& key, Announce announce) {
      const auto [place, is_new] = ids_.try_emplace(key, ids_.size() + 1);
      const int64_t id = place->second;
      if (is_new) announce(id);
      return id;
    }

   private:
    absl::flat_hash_map<Key, int64_t> ids_;
  };
  struct ThreadIds {
    int64_t thread = 0, name = 0;
  };
  struct PlaceIds {
    int64_t dso = 0, symbol = 0, offset = 0;
  };
  struct Naming {
    uint64_t time = 0;
    bool is_exec = false;
  };

  void add_branch_types();
  void add_machine();
  ThreadIds add_thread(int32_t pid, int32_t tid, resolve::Moment moment);
  int64_t add_name(const resolve::Thread& thread, int64_t thread_id);
  PlaceIds add_place(resolve::FrameId frame, const resolve::Function* function);
  PlaceIds add_place(resolve::FrameId frame) { return add_place(frame, input_.recording.frames().function(frame)); }
  int64_t add_call_path(const HookedSample& hooked, const perfdata::Attr& attr);

  ScriptInput input_;
  Handlers& handlers_;
  bool with_chains_;
  bool has_machine_ = false;
  int64_t samples_ = 0, switches_ = 0;
  Ids<uint32_t> events_;
  Ids<std::pair<int32_t, int32_t>> threads_;
  Ids<std::tuple<int64_t, const std::string*, uint64_t>> names_;
  Ids<std::pair<int64_t, int64_t>> names_of_threads_;
  Ids<const resolve::Dso*> dsos_;
  Ids<std::tuple<const resolve::Dso*, const resolve::Function*, uint64_t>> symbols_;
  Ids<std::tuple<int64_t, int64_t, int64_t>> call_paths_;
  absl::flat_hash_map<int32_t, Naming> namings_;  // By thread.
};

}  // namespace sonde::features::python
