// What probes are put in: the kernel, a module, or a program or library. It knows its symbols and debug info, and how
// the kernel wants its addresses written.
#pragma once
#include <span>

#include "kernel/dynamic_events.h"
#include "probe/debug_info/debug_data.h"

namespace sonde::probe {

enum class TargetKind { kernel, module, program };

struct TargetSymbol {
  std::string_view name;
  LinkAddress address{};
  uint64_t size = 0;
  bool is_function = false;
  bool is_global = false;
  bool is_indirect = false;  // An IFUNC, which only chooses the real function.
};

// What was found for a target. Any of the files may be null.
struct TargetParts {
  TargetKind kind = TargetKind::kernel;
  std::string name;  // Of a module, or the path of a program.
  std::string root;  // Of the process whose files a program is among. Empty for our own.
  uint16_t machine = 0;
  DebugData::File code;
  DebugData::File debug;
  DebugData::File supplement;
  std::shared_ptr<const void> symbol_names;  // Keeps them alive.
  std::vector<TargetSymbol> symbols;
  bool has_addresses = true;    // False if the kernel hides them, and they are made up.
  bool is_other_build = false;  // Than the one that runs.
};

class Target {
 public:
  Target(TargetParts parts, WorkerPool& pool);

  TargetKind kind() const { return parts_.kind; }
  const std::string& name() const { return parts_.name; }
  const std::string& root() const { return parts_.root; }
  std::string label() const;  // For messages.
  uint16_t machine() const { return parts_.machine; }
  const image::ElfFile* code() const { return parts_.code.get(); }
  bool is_other_build() const { return parts_.is_other_build; }
  kernel::DynamicKind probe_kind() const;

  std::span<const TargetSymbol> symbols() const { return parts_.symbols; }
  const TargetSymbol* symbol_named(std::string_view name) const;
  const TargetSymbol* function_at(LinkAddress address);
  std::string describe(LinkAddress address);  // "function+12"

  DebugData* debug() { return debug_.get(); }  // Null without DWARF.
  Result<DebugData*> debug_for(const std::string& failure);

  // To and from the kernel's syntax.
  Result<std::string> place_of(LinkAddress address);
  std::optional<LinkAddress> address_of(std::string_view place) const;
  // The operand by which a probe at `site` reads memory at `data`.
  Result<std::string> data_operand(LinkAddress data, LinkAddress site) const;

 private:
  bool is_unique(const TargetSymbol& symbol) const;
  const TargetSymbol* anchor() const;
  const TargetSymbol* unique_symbol_before(LinkAddress address) const;

  TargetParts parts_;
  std::unique_ptr<DebugData> debug_;
  std::vector<const TargetSymbol*> functions_by_address_;
  Lazy<const TargetSymbol*> anchor_;
};

}  // namespace sonde::probe
