#include "probe/target.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::probe {

Target::Target(TargetParts parts, WorkerPool& pool) : parts_(std::move(parts)) {
  if (parts_.debug) debug_ = std::make_unique<DebugData>(parts_.debug, parts_.supplement, pool);
}

std::string Target::label() const {
  if (kind() == TargetKind::kernel) return "the kernel";
  return kind() == TargetKind::module ? "the module " + name() : name();
}

kernel::DynamicKind Target::probe_kind() const {
  return kind() == TargetKind::program ? kernel::DynamicKind::uprobe : kernel::DynamicKind::kprobe;
}

Result<DebugData*> Target::debug_for(const std::string& failure) {
  if (debug_) return debug_.get();
  return fail(failure, "no debug info was found for " + label(),
              kind() == TargetKind::program
                  ? "build it with -g, install its debug package, or set DEBUGINFOD_URLS"
                  : "install the kernel's debug package, give the file with -k or -m, or set DEBUGINFOD_URLS");
}

const TargetSymbol* Target::symbol_named(std::string_view name) const {
  const TargetSymbol* found = nullptr;
  for (const TargetSymbol& symbol : parts_.symbols) {
    if (symbol.name == name && (!found || (symbol.is_global && !found->is_global))) found = &symbol;
  }
  return found;
}

const TargetSymbol* Target::function_at(LinkAddress address) {
  if (functions_by_address_.empty()) {
    for (const TargetSymbol& symbol : parts_.symbols) {
      if (symbol.is_function) functions_by_address_.push_back(&symbol);
    }
    // Of several names for one address the last is used, so that is to be the plainest.
    std::ranges::stable_sort(functions_by_address_, [](const TargetSymbol* a, const TargetSymbol* b) {
      if (a->address != b->address) return a->address < b->address;
      return std::tuple(a->size > 0, a->is_global, !a->name.starts_with('_')) <
             std::tuple(b->size > 0, b->is_global, !b->name.starts_with('_'));
    });
  }
  const auto after = std::ranges::upper_bound(functions_by_address_, address, {}, &TargetSymbol::address);
  if (after == functions_by_address_.begin()) return nullptr;
  const TargetSymbol* symbol = after[-1];
  const bool is_open = symbol->size == 0 && (after != functions_by_address_.end() || address == symbol->address);
  return is_open || address - symbol->address < symbol->size ? symbol : nullptr;
}

std::string Target::describe(LinkAddress address) {
  const TargetSymbol* symbol = function_at(address);
  if (!symbol) return fmt::format("{:#x}", raw(address));
  return fmt::format("{}+{}", is_mangled(symbol->name) ? FunctionName::of_symbol(symbol->name).qualified : symbol->name,
                     address - symbol->address);
}

bool Target::is_unique(const TargetSymbol& symbol) const {
  return std::ranges::count(parts_.symbols, symbol.name, &TargetSymbol::name) == 1;
}

// The kernel moves as a whole, so one symbol places all its code, even functions that share a name.
const TargetSymbol* Target::anchor() const {
  return anchor_.get([this] {
    const bool can_anchor = kind() == TargetKind::kernel && parts_.has_addresses;
    return can_anchor ? symbol_named(machine() == EM_X86_64 ? "_text" : "_stext") : nullptr;
  });
}

// The kernel refuses a name that several symbols have, or worse, takes the first.
const TargetSymbol* Target::unique_symbol_before(LinkAddress address) const {
  const auto in_same_section = [&](const TargetSymbol& symbol) {
    return !code() || std::ranges::any_of(code()->sections(), [&](const image::Section& section) {
      return (section.flags & SHF_ALLOC) && section.contains(address) && section.contains(symbol.address);
    });
  };
  for (LinkAddress limit = address;;) {
    const TargetSymbol* nearest = nullptr;
    for (const TargetSymbol& symbol : parts_.symbols) {
      // At one address, a variable is preferred to a linker's mark, which has no size.
      if (symbol.address <= limit &&
          (!nearest || std::pair(symbol.address, symbol.size) >= std::pair(nearest->address, nearest->size))) {
        nearest = &symbol;
      }
    }
    if (!nearest || !in_same_section(*nearest)) return nullptr;
    if (is_unique(*nearest)) return nearest;
    if (!parts_.has_addresses || raw(nearest->address) == 0) return nullptr;
    limit = nearest->address - 1;
  }
}

Result<std::string> Target::place_of(LinkAddress address) {
  const std::string what = "cannot put a probe at " + describe(address);
  if (kind() == TargetKind::program) {
    const auto offset = code()->file_offset(address);
    if (!offset) return fail(what, name() + " has no code there");
    if (std::ranges::any_of(name(), is_space) || name().find('#') != std::string::npos) {
      return fail(what, "the kernel takes no path with a space or a '#' in it",
                  "give -x a link to the file that has a plainer path");
    }
    return fmt::format("{}:{:#x}", name(), raw(*offset));
  }
  const TargetSymbol* base = is_other_build() ? nullptr : anchor();
  if (!base) base = function_at(address);
  if (base && base != anchor() && !is_unique(*base)) base = unique_symbol_before(address);
  if (!base)
    return fail(what, "no symbol with a name of its own is near enough", parts_.has_addresses ? "" : "run as root");
  return fmt::format("{}{}+{}", kind() == TargetKind::module ? name() + ":" : "", base->name, address - base->address);
}

std::optional<LinkAddress> Target::address_of(std::string_view place) const {
  place.remove_prefix(place.rfind(':') + 1);
  if (kind() == TargetKind::program) {
    const auto offset = parse_hex(take_until(place, '('));
    return offset ? code()->link_address(FileOffset{*offset}) : std::nullopt;
  }
  const TargetSymbol* base = symbol_named(take_until(place, '+'));
  if (!base) return std::nullopt;
  return base->address + parse_unsigned(place).value_or(0);
}

Result<std::string> Target::data_operand(LinkAddress data, LinkAddress site) const {
  if (kind() == TargetKind::program) {
    // The kernel adds this to the probe's address less its offset. Data need not lie in the file as it does in memory.
    const uint64_t offset = raw(code()->file_offset(site).value_or(FileOffset{})) + (data - site);
    return fmt::format("@+{:#x}", offset);
  }
  if (const image::Section* per_cpu = code() ? code()->section(".data..percpu") : nullptr;
      per_cpu && per_cpu->contains(data)) {
    return fail({}, "each CPU has its own, which a probe cannot read");
  }
  const TargetSymbol* base = unique_symbol_before(data);
  if (!base) base = anchor();
  if (!base) return fail({}, "it has no symbol by which the kernel could find it");
  return fmt::format("@{}+{}", base->name, data - base->address);
}

}  // namespace sonde::probe
