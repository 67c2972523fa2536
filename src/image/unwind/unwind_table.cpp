#include "image/unwind/unwind_table.h"

#include <mutex>
#include <unordered_set>

#include <absl/container/flat_hash_map.h>

#include "image/unwind/frame_program.h"
#include "image/unwind/go_functions.h"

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
      size_t hash =
          absl::HashOf(rule.kind, rule.cfa_register, rule.cfa_offset, rule.cfa_expression, rule.frameless_from);
      for (const SavedRegister& saved : rule.saved)
        hash = absl::HashOf(hash, saved.number, saved.operand, saved.expression);
      return hash;
    }
  };

  explicit State(const UnwindSources& sources)
      : eh_frame(FrameSection::Format::eh_frame, sources.eh_frame, sources.eh_frame_header),
        go(sources.cpu, sources.go_functions, sources.go_module) {}

  const FrameSection& debug_frame(const UnwindSources& sources) const {
    return *lazy_debug_frame.get([&] {
      const LinkedBytes section{.bytes = sources.debug_frame ? sources.debug_frame() : ByteSpan()};
      return std::make_unique<FrameSection>(FrameSection::Format::debug_frame, section);
    });
  }

  FrameSection eh_frame;
  GoFunctions go;
  Lazy<std::unique_ptr<FrameSection>> lazy_debug_frame;

  // A large program has a few thousand distinct rules, so those in use stay in the CPU's cache.
  std::mutex mutex;
  std::unordered_set<FrameRule, RuleHash> rules;
  std::array<absl::flat_hash_map<LinkAddress, const FrameRule*>, 2> rule_by_address;  // Indexed by is_caller.
};

UnwindTable::UnwindTable(UnwindSources sources)
    : sources_(std::move(sources)),
      patterns_(sources_.cpu == UnwindCpu::x86_64 ? x86_64_patterns : arm64_patterns),
      state_(std::make_unique<State>(sources_)) {}

UnwindTable::~UnwindTable() = default;

const FrameRule& UnwindTable::rule_at(LinkAddress address, bool is_caller) const {
  auto& known = state_->rule_by_address[is_caller];
  std::unique_lock lock(state_->mutex);
  if (const auto found = known.find(address); found != known.end()) return *found->second;
  lock.unlock();
  FrameRule made = make_rule(address, is_caller);
  lock.lock();
  const FrameRule& rule = *state_->rules.insert(std::move(made)).first;
  known.emplace(address, &rule);
  return rule;
}

FrameRule UnwindTable::make_rule(LinkAddress address, bool is_caller) const {
  // A call that never returns can be the last instruction of its function.
  const LinkAddress within = address - uint64_t{is_caller};
  const LinkedBytes code = part_holding(sources_.code, within);
  if (auto rule = patterns_.signal_return_rule(code, address)) return *std::move(rule);
  if (auto rule = state_->go.rule_at(within, is_caller)) return *std::move(rule);

  auto rule = described_rule(within, is_caller);
  if (rule && (rule->is_signal_frame || rule->kind == FrameRule::Kind::outermost)) return *std::move(rule);
  if (code.bytes.empty()) {
    if (!sources_.code.empty()) return {.kind = FrameRule::Kind::not_code};
    return std::move(rule).value_or(FrameRule{});
  }
  // Hand-written code often has wrong entries, which would turn any pointer to code into a frame.
  if (is_caller && !patterns_.call_before(code, address).is_call) return {.kind = FrameRule::Kind::not_code};
  return rule ? *std::move(rule) : undescribed_rule(code, address, is_caller);
}

std::optional<FrameRule> UnwindTable::described_rule(LinkAddress address, bool is_caller) const {
  const auto rule_from = [&](const FrameSection& section) -> std::optional<FrameRule> {
    const auto entry = section.entry_near(address);
    if (!entry || !entry->covers(address)) return std::nullopt;
    return compile_frame_rule(section, *entry, address, sources_.cpu);
  };
  // The stubs come first, as some linkers describe one layout of them and emit another.
  if (const LinkedBytes stubs = part_holding(sources_.linkage_stubs, address); !is_caller && !stubs.bytes.empty()) {
    return patterns_.linkage_stub_rule(stubs, address);
  }
  if (auto rule = rule_from(state_->eh_frame)) return rule;
  return rule_from(state_->debug_frame(sources_));
}

FrameRule UnwindTable::undescribed_rule(LinkedBytes code, LinkAddress address, bool is_caller) const {
  constexpr uint64_t longest_function = 64 << 10;
  constexpr uint64_t longest_start_up_code = 96;

  LinkAddress gap = address - std::min(address - code.start, longest_function);
  for (const FrameSection* section : {&std::as_const(state_->eh_frame), &state_->debug_frame(sources_)}) {
    const auto entry = section->entry_near(address - uint64_t{is_caller});
    if (entry) gap = std::clamp(entry->start + entry->size, gap, address);
  }
  const auto prologue = patterns_.last_prologue({gap, code.from(gap).first(address - gap)});
  const LinkAddress frameless_from = prologue ? *prologue + 1 : gap;

  // The start-up code of the dynamic linker, and of musl, has no entry.
  if (const auto entry = sources_.entry_point; entry && *entry >= frameless_from &&
                                               address - *entry < longest_start_up_code &&
                                               (is_caller || address == entry)) {
    return {.kind = FrameRule::Kind::outermost};
  }
  if (!is_caller) {
    if (auto rule = patterns_.frame_edge_rule(code, address)) return *std::move(rule);
  }
  // After a call that never returns comes the next function, which looks like an empty frame. A caller has none such.
  auto traced = is_caller && prologue ? std::nullopt : patterns_.trace_frame(code, address);
  if (traced && is_caller && traced->return_offset == 0) traced.reset();
  return {.kind = FrameRule::Kind::undescribed,
          .has_frame_record = prologue && is_caller,
          .frameless_from = frameless_from,
          .follows_prologue = prologue.has_value(),
          .traced = traced};
}

std::optional<CodeRange> UnwindTable::function_at(LinkAddress address) const {
  if (const auto function = state_->go.function_at(address)) return function;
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
