// A sample as the dicts and lists that handlers get. What follows from an address is built once, and then copied, so
// that a script may keep or change whatever it is given.
#pragma once
#include "features/script/plugins/sample_hook.h"
#include "features/script/python/libpython.h"
#include "features/script/python/script_input.h"

namespace sonde::features::python {

class SampleObjects {
 public:
  explicit SampleObjects(const ScriptInput& input);

  Ref thread_name(const resolve::Thread& thread);
  Ref call_chain(const HookedSample& hooked);
  // The argument of process_event.
  Ref whole(const HookedSample& hooked, const Ref& chain);

 private:
  struct ChainEntry {
    Ref entry, symbol;
  };
  using Where = std::pair<resolve::FrameId, RuntimeAddress>;

  const std::vector<ChainEntry>& chain_entries(Where where);
  Ref blank_whole(const HookedSample& hooked, resolve::FrameId frame);
  Ref blank_fields(const perfdata::Attr& attr) const;
  Ref fields(const HookedSample& hooked, const perfdata::Attr& attr);
  Ref counter_values(const perfdata::Sample& sample, const perfdata::Attr& attr) const;
  void add_place(const Ref& into, const std::string& prefix, Where where, const resolve::Resolver& resolver);
  void add_branches(const Ref& into, const HookedSample& hooked);
  Ref registers_text(const perfdata::Registers& registers) const;
  Ref lasting_text(const std::string& text);

  struct Keys {
    Ref sample = key("sample"), raw_buf = key("raw_buf"), comm = key("comm"), callchain = key("callchain"),
        brstack = key("brstack"), brstacksym = key("brstacksym"), sym = key("sym"), id = key("id"),
        stream_id = key("stream_id"), pid = key("pid"), tid = key("tid"), cpu = key("cpu"), ip = key("ip"),
        time = key("time"), period = key("period"), values = key("values"), cpumode = key("cpumode"),
        addr = key("addr");
  };

  ScriptInput input_;
  const resolve::FrameTable& frames_;
  Keys keys_;
  std::vector<std::string> register_names_;
  std::vector<Ref> blank_fields_, attrs_;  // By event.
  Ref no_counter_, no_counter_or_loss_;
  absl::flat_hash_map<const std::string*, Ref> texts_;
  absl::flat_hash_map<Where, std::vector<ChainEntry>> chain_entries_;
  absl::flat_hash_map<std::pair<uint32_t, Where>, Ref> blank_wholes_;
};

}  // namespace sonde::features::python
