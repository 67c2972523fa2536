#include "image/unwind/unwind_table.h"

#include <mutex>
#include <unordered_set>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "image/unwind/frame_program.h"
#include "image/unwind/go_frames.h"
#include "image/unwind/undescribed_code.h"

namespace sonde::image {
namespace {

LinkedBytes part_holding(const std::vector<LinkedBytes>& parts, LinkAddress address) {
  const auto found = std::ranges::find_if(parts, [&](const LinkedBytes& part) { return part.contains(address); });
  return found == parts.end() ? LinkedBytes() : *found;
}

}  // namespace

struct UnwindTable::State {
  struct RuleHash {
    size_t operator()(const FrameRule& rule) const {
      size_t hash = absl::HashOf(rule.kind, rule.cfa_register, rule.cfa_offset, rule.cfa_expression);
      for (const FrameRule& proposal : rule.proposals) hash = absl::HashOf(hash, (*this)(proposal));
      for (const SavedRegister& saved : rule.saved)
        hash = absl::HashOf(hash, saved.number, saved.operand, saved.expression);
      return hash;
    }
  };

  State(const UnwindSources& sources, UndescribedCode::FindStarts find_starts)
      : eh_frame(FrameSection::Format::eh_frame, register_roles(sources.cpu).word_size, sources.eh_frame,
                 sources.eh_frame_header),
        undescribed(sources.cpu, std::move(find_starts)) {}

  const FrameSection& debug_frame(const UnwindSources& sources) const {
    return *lazy_debug_frame.get([&] {
      const LinkedBytes section{.bytes = sources.debug_frame ? sources.debug_frame() : ByteSpan()};
      return std::make_unique<FrameSection>(FrameSection::Format::debug_frame, register_roles(sources.cpu).word_size,
                                            section);
    });
  }

  FrameSection eh_frame;
  UndescribedCode undescribed;
  Lazy<std::unique_ptr<FrameSection>> lazy_debug_frame;

  // A large program has a few thousand distinct rules, so those in use stay in the CPU's cache.
  std::mutex mutex;
  std::unordered_set<FrameRule, RuleHash> rules;
  std::array<absl::flat_hash_map<LinkAddress, const FrameRule*>, 4> rule_by_address;  // By is_traced and is_caller.
};

UnwindTable::UnwindTable(UnwindSources sources)
    : sources_(std::move(sources)),
      patterns_(sources_.cpu == UnwindCpu::x86_64  ? x86_64_patterns
                : sources_.cpu == UnwindCpu::arm64 ? arm64_patterns
                                                   : x86_32_patterns),
      state_(std::make_unique<State>(sources_, [this] { return find_function_starts(); })) {}

UnwindTable::~UnwindTable() = default;

const FrameRule& UnwindTable::rule_at(LinkAddress address, bool is_caller) const {
  return kept_rule(address, is_caller, false);
}

const FrameRule& UnwindTable::traced_rule_at(LinkAddress address, bool is_caller) const {
  return kept_rule(address, is_caller, true);
}

const Reach& UnwindTable::reach_of(LinkAddress start) const {
  return state_->undescribed.reach_of(part_holding(sources_.code, start), start);
}

const FrameRule& UnwindTable::kept_rule(LinkAddress address, bool is_caller, bool is_traced) const {
  auto& known = state_->rule_by_address[2 * size_t{is_traced} + is_caller];
  std::unique_lock lock(state_->mutex);
  if (const auto found = known.find(address); found != known.end()) return *found->second;
  lock.unlock();
  FrameRule made =
      is_traced ? undescribed_rule(part_holding(sources_.code, address - uint64_t{is_caller}), address, is_caller)
                : make_rule(address, is_caller);
  lock.lock();
  const FrameRule& rule = *state_->rules.insert(std::move(made)).first;
  known.emplace(address, &rule);
  // Each rule is read once, but maps 64 KB around it of the tables and of the code.
  constexpr size_t rules_between_releases = 1024;
  if (known.size() % rules_between_releases == 0 && sources_.release_pages) sources_.release_pages();
  return rule;
}

FrameRule UnwindTable::make_rule(LinkAddress address, bool is_caller) const {
  // A call that never returns can be the last instruction of its function.
  const LinkAddress within = address - uint64_t{is_caller};
  const LinkedBytes code = part_holding(sources_.code, within);
  if (auto rule = patterns_.signal_return_rule(code, address)) return *std::move(rule);
  if (auto rule = go_frame_rule(sources_.go, sources_.cpu, within, is_caller)) return *std::move(rule);

  auto rule = described_rule(code, within, is_caller);
  if (rule && (rule->is_signal_frame || rule->kind == FrameRule::Kind::outermost)) return *std::move(rule);
  if (code.bytes.empty()) {
    if (!sources_.code.empty()) return {.kind = FrameRule::Kind::not_code};
    return std::move(rule).value_or(FrameRule{});
  }
  // Hand-written code often has wrong entries, which would turn any pointer to code into a frame.
  if (is_caller && !patterns_.call_before(code, address).is_call) return {.kind = FrameRule::Kind::not_code};
  return rule ? *std::move(rule) : undescribed_rule(code, address, is_caller);
}

std::optional<FrameRule> UnwindTable::described_rule(LinkedBytes code, LinkAddress address, bool is_caller) const {
  const auto rule_from = [&](const FrameSection& section) -> std::optional<FrameRule> {
    const auto entry = section.entry_near(address);
    if (!entry || !entry->covers(address)) return std::nullopt;
    FrameRule rule = compile_frame_rule(section, *entry, address, sources_.cpu);
    // Macros for assembly often open and close an entry, and put nothing in it.
    const bool is_empty = as_text(entry->instructions).find_first_not_of('\0') == std::string_view::npos &&
                          rule == function_entry_rule(sources_.cpu);
    if (is_empty && state_->undescribed.makes_frame(code, {entry->start, entry->size})) return std::nullopt;
    return rule;
  };
  // The stubs come first, as some linkers describe one layout of them and emit another.
  if (const LinkedBytes stubs = part_holding(sources_.linkage_stubs, address); !is_caller && !stubs.bytes.empty()) {
    return patterns_.linkage_stub_rule(stubs, address);
  }
  if (auto rule = rule_from(state_->eh_frame)) return rule;
  return rule_from(state_->debug_frame(sources_));
}

FrameRule UnwindTable::undescribed_rule(LinkedBytes code, LinkAddress address, bool is_caller) const {
  constexpr uint64_t longest_function = 256 << 10;
  const LinkAddress within = address - uint64_t{is_caller};
  if (code.bytes.empty()) return {};
  if (const std::optional<CodeRange> function = function_at(within))
    return state_->undescribed.rule_at(code, address, is_caller, function->start, {});

  LinkAddress gap = within - std::min(within - code.start, longest_function);
  for (const FrameSection* section : {&std::as_const(state_->eh_frame), &state_->debug_frame(sources_)}) {
    if (const auto entry = section->entry_near(within)) gap = std::clamp(entry->start + entry->size, gap, within);
  }
  // Where the dynamic linker starts, and where musl starts a program or a thread.
  const std::optional<LinkAddress> entry = sources_.entry_point;
  if ((entry && *entry >= gap && state_->undescribed.is_start_up_code(code, *entry, within)) ||
      (is_caller && patterns_.is_thread_start(code, address))) {
    return {.kind = FrameRule::Kind::outermost};
  }
  return state_->undescribed.rule_at(code, address, is_caller, std::nullopt, gap);
}

// A part at a time: one stray sample can ask this of a hundred megabytes of code, with millions of calls.
FunctionStarts UnwindTable::find_function_starts() const {
  constexpr size_t part_size = 2 << 20, overlap = 8;
  absl::flat_hash_set<LinkAddress> called, others;
  for (const LinkedBytes& code : sources_.code) {
    for (size_t offset = 0; offset < code.bytes.size(); offset += part_size) {
      const ByteSpan rest = code.bytes.subspan(offset);
      FunctionStarts found;
      patterns_.add_function_starts(code, {code.start + offset, rest.first(std::min(rest.size(), part_size + overlap))},
                                    found);
      called.insert(found.called.begin(), found.called.end());
      others.insert(found.others.begin(), found.others.end());
      if (offset > 0 && sources_.release_pages) sources_.release_pages();
    }
  }
  FunctionStarts starts{{called.begin(), called.end()}};
  if (sources_.symbols) starts.others = sources_.symbols();
  starts.others.insert(starts.others.end(), others.begin(), others.end());
  return starts;
}

std::optional<CodeRange> UnwindTable::function_at(LinkAddress address) const {
  if (const auto function = sources_.go.find(address)) return function->range;
  auto entry = state_->eh_frame.entry_near(address);
  if (!entry || !entry->covers(address)) entry = state_->debug_frame(sources_).entry_near(address);
  if (!entry || !entry->covers(address)) return std::nullopt;
  return CodeRange{entry->start, entry->size};
}

ByteSpan UnwindTable::code_of(CodeRange range) const {
  const ByteSpan rest = part_holding(sources_.code, range.start).from(range.start);
  return rest.first(std::min<uint64_t>(rest.size(), range.size));
}

CallSite UnwindTable::call_before(LinkAddress return_address) const {
  return patterns_.call_before(part_holding(sources_.code, return_address - 1), return_address);
}

bool UnwindTable::is_linkage_stub(LinkAddress address) const {
  return !part_holding(sources_.linkage_stubs, address).bytes.empty();
}

}  // namespace sonde::image
