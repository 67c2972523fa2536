// Which fields `script` prints for each event: the defaults of its type, as changed by -F.
#pragma once
#include <array>
#include <initializer_list>

#include "base/result.h"
#include "perfdata/metadata.h"

namespace sonde::features {

// clang-format off
enum class ScriptField {
  comm, pid, tid, cpu, misc, time, period, event, flags, trace, addr, data_src, weight, ins_lat, retire_lat, cgroup, ip,
  sym, symoff, dso, dsoff, srcline, iregs, uregs, brstack, brstacksym, brstackoff, phys_addr, data_page_size,
  code_page_size, insnlen, insn, disasm, brstackinsn, srccode, tod, bpf_output, brstackinsnlen, brstackdisasm,
  callindent, metric, brcntr,
};
// clang-format on

class ScriptFields {
 public:
  constexpr ScriptFields(std::initializer_list<ScriptField> fields = {}) {
    for (const ScriptField field : fields) add(field);
  }

  constexpr bool has(ScriptField field) const { return bits_ & bit(field); }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr void add(ScriptField field) { bits_ |= bit(field); }
  constexpr void add(ScriptFields more) { bits_ |= more.bits_; }
  constexpr void remove(ScriptFields fewer) { bits_ &= ~fewer.bits_; }
  auto operator<=>(const ScriptFields&) const = default;

 private:
  static constexpr uint64_t bit(ScriptField field) { return uint64_t{1} << static_cast<int>(field); }
  uint64_t bits_ = 0;
};

class FieldChoice {
 public:
  // One value of -F: "comm,ip", "+srcline,-period" or "trace:time,trace". Errors are those for an option's handler.
  Result<> parse(std::string_view text);

  // False if no event will have the field, whatever the recording.
  bool may_show(ScriptField field) const;

  // For each event. Defaults that its samples lack are dropped; a field that was asked for by name is an error.
  Result<std::vector<ScriptFields>> for_events(const perfdata::Metadata& metadata, bool shows_stacks) const;

 private:
  enum Type { hardware, software, tracepoint, raw, breakpoint, synthesized, other, type_count };
  struct Choice {
    bool replaces_defaults = false;
    ScriptFields added;
    ScriptFields removed;
  };

  static Type type_of(const perfdata::Attr& attr, const perfdata::Features& features);
  Result<ScriptFields> for_event(const perfdata::Event& recorded, Type type, bool shows_stacks) const;

  std::array<Choice, type_count> choices_;
};

}  // namespace sonde::features
