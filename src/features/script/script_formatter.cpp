#include "features/script/script_formatter.h"

#include <fmt/format.h>

#include "base/text.h"
#include "itrace/branch_note.h"
#include "profile/keys/memory_access.h"
#include "profile/keys/page_sizes.h"
#include "profile/keys/trace_keys.h"
#include "text/record_text.h"
#include "text/sample_parts.h"

namespace sonde::features {
namespace {

// The data address of a page fault is worth a name. That of other events may be anything.
bool has_nameable_address(const perfdata::Attr& attr) {
  namespace software = perfdata::software_event;
  return attr.type == perfdata::event_type::software &&
         (attr.config == software::page_faults || attr.config == software::minor_faults ||
          attr.config == software::major_faults);
}

}  // namespace

ScriptFormatter::ScriptFormatter(const ScriptPlan& plan, const resolve::Recording& recording, resolve::Worker& worker)
    : plan_(plan),
      recording_(recording),
      decoder_(worker.decoder),
      resolver_(worker.resolver),
      lookahead_(worker.lookahead),
      register_names_(text::register_names(recording.metadata().features)) {
  const std::vector<perfdata::Event>& events = recording.metadata().events.all();
  for (const std::string& symbol : plan.filter.symbols()) {
    if (const auto address = symbol.starts_with("0x") ? parse_hex(symbol) : std::nullopt)
      selected_addresses_.push_back(*address);
  }
  size_t name_width = 0;
  for (const perfdata::Event& event : events) name_width = std::max(name_width, event.name.size());

  for (const perfdata::Event& event : events) {
    EventLayout layout{.fields = plan.fields[layouts_.size()]};
    layout.has_stack = plan.style.shows_stacks && layout.fields.has(ScriptField::ip) &&
                       event.attr.samples(perfdata::sample_field::callchain);
    for (const ScriptField field :
         {ScriptField::insnlen, ScriptField::insn, ScriptField::disasm, ScriptField::brstackinsn}) {
      layout.has_instructions |= layout.fields.has(field);
    }
    layout.is_branch = itrace::samples_every_branch(event.attr);
    layout.label = std::string(name_width - event.name.size(), ' ') + printable(event.name) + ": ";
    const FrameStyle style{layout.fields,      layout.has_stack,
                           plan.style.inlines, plan.style.full_source_path,
                           plan.listed_files,  plan.style.shows_kernel_path};
    layout.frame_text =
        &frame_texts_.try_emplace({style.fields, style.in_stack}, recording.frames(), style).first->second;
    if (event.attr.type == perfdata::event_type::tracepoint && layout.fields.has(ScriptField::trace)) {
      layout.tracepoint = plan.formats.find(event.attr.config);
    }
    if (layout.tracepoint && !trace_printer_) {
      trace_printer_.emplace(plan.formats.machine(), profile::kernel_function_finder(resolver_, recording.frames()));
    }
    using Reach = resolve::Lookahead::Reach;
    if (layout.fields.has(ScriptField::ip))
      reach_ = layout.has_stack ? Reach::whole_stack : reach_.value_or(Reach::sampled_frame);
    if (layout.fields.has(ScriptField::metric) && !metrics_) metrics_.emplace(recording.metadata().events);
    layouts_.push_back(std::move(layout));
  }
}

void ScriptFormatter::add(const perfdata::OrderedRecord& record) {
  if (record.record.type() != perfdata::RecordType::sample) {
    if (hook_) hook_->take_side_band(record);
    if (plan_.style.shown_records.contains(record.record.type())) add_side_band(record);
    return;
  }
  decoder_.for_each_sample(record, [&](uint32_t event, const perfdata::Sample& sample) {
    if (layouts_[event].fields.empty()) return;
    if (hook_) resolver_.enter(sample.pid, sample.tid, record.order);
    if (hook_ && !hook_->passes_early({event, sample, resolver_})) return;
    plan_.filter.for_part_in_scope(event, sample, [&](const perfdata::Sample& part) {
      if (!is_selected(part, resolver_.enter(part.pid, part.tid, record.order))) return;
      if (!plan_.style.graph_functions.empty() && !is_within_graph(part)) return;
      if (hook_ && !hook_->passes({event, part, resolver_})) return;
      add_sample(event, part, record.record);
      if (metrics_) metrics_->add(event, part.period);
    });
  });
  if (metrics_) add_metrics(record);
}

void ScriptFormatter::add_metrics(const perfdata::OrderedRecord& record) {
  for (const std::string& line : metrics_->take_lines()) {
    add_start(layouts_[record.event], recording_.metadata().events.layout(record.event).origin_of(record.record),
              record.record);
    out_.add(line);
  }
}

// It must see a thread's branches in order, so there is only one formatter.
bool ScriptFormatter::is_within_graph(const perfdata::Sample& sample) {
  const std::optional<itrace::BranchNote> note = itrace::BranchNote::of(sample);
  const auto entered = graph_depths_.find(sample.tid);
  if (entered != graph_depths_.end()) {
    if (!note || note->depth > entered->second) return true;
    graph_depths_.erase(entered);
    if (note->flags & itrace::branch_flag::back) return true;
  }
  if (!note || !(note->flags & itrace::branch_flag::call)) return false;
  const resolve::Function* called =
      recording_.frames().function(resolver_.frame_in_any_mode(RuntimeAddress{sample.addr}));
  if (!called || std::ranges::count(plan_.style.graph_functions, called->name()) == 0) return false;
  graph_depths_[sample.tid] = note->depth;
  return true;
}

bool ScriptFormatter::is_selected(const perfdata::Sample& sample, const resolve::Thread& thread) {
  const resolve::SampleFilter& filter = plan_.filter;
  if (filter.selects_threads() && !filter.accepts(thread)) return false;
  if (!filter.selects_frames()) return true;
  const auto holds_sample = [&](uint64_t start) { return sample.ip - start < plan_.style.address_range; };
  if (std::ranges::any_of(selected_addresses_, holds_sample))
    return filter.accepts(recording_.frames()[resolver_.sampled_frame(sample)].dso);
  const auto [known, is_new] = selected_frames_.try_emplace(resolver_.sampled_frame(sample));
  if (is_new) known->second = filter.accepts(known->first, recording_.frames());
  return known->second;
}

void ScriptFormatter::add_sample(uint32_t index, const perfdata::Sample& sample, perfdata::Record record) {
  using enum ScriptField;
  const EventLayout& layout = layouts_[index];
  const ScriptFields fields = layout.fields;
  const perfdata::Attr& attr = recording_.metadata().events[index].attr;

  if (plan_.style.splits_by_event) chunk_.leave_gap(ScriptChunk::Gap::Kind::event, index);
  add_start(layout, sample, record);
  if (fields.has(period)) {
    out_.add_decimal(sample.period, 10);
    out_.add(' ');
  }
  if (fields.has(ScriptField::event)) out_.add(layout.label);
  if (layout.is_branch) return add_traced_branch(layout, sample);
  if (fields.has(flags)) out_.add_filler(0, 24);  // Only a traced branch has any.
  if (layout.tracepoint && !sample.raw.empty()) out_.add(trace_printer_->laid_out_text(*layout.tracepoint, sample.raw));
  add_data_fields(layout, sample, attr);
  if (fields.has(ip)) add_place(layout, sample, attr);
  if (fields.has(iregs)) add_registers(sample.interrupt_registers);
  if (fields.has(uregs)) add_registers(sample.user_registers);
  if (fields.has(brstack) || fields.has(brstacksym) || fields.has(brstackoff)) {
    for (size_t i = 0; i < sample.branches.size(); ++i) add_branch(layout, sample.branches[i]);
  }
  if (fields.has(bpf_output)) add_bpf_output(sample.raw);
  if (layout.has_instructions) code_.add_instructions(fields, sample);
  if (fields.has(phys_addr)) out_.add_address(sample.phys_addr);
  if (fields.has(data_page_size)) out_.add(" " + profile::page_size_name(sample.data_page_size));
  if (fields.has(code_page_size)) out_.add(" " + profile::page_size_name(sample.code_page_size));
  out_.add('\n');
  if (fields.has(srccode)) code_.add_source_line(resolver_.sampled_frame(sample));
}

void ScriptFormatter::add_side_band(const perfdata::OrderedRecord& ordered) {
  const perfdata::Record record = ordered.record;
  const perfdata::SampleLayout& sample_layout = text::layout_of(record, recording_.metadata().events);
  perfdata::Origin origin = sample_layout.origin_of(record);
  const auto decoded = decode_side_band(record, sample_layout);

  // The name is that of the thread which the record is about, and the numbers are those of the one that made it.
  std::pair subject(origin.pid, origin.tid);
  const auto note_subject = [&](const auto& about) {
    if constexpr (requires { about.tid; }) subject = {about.pid, about.tid};
  };
  if (decoded) std::visit(note_subject, *decoded);
  if (!sample_layout.attr().sample_id_all) origin = {.pid = subject.first, .tid = subject.second, .cpu = 0};
  if (!plan_.filter.in_scope(origin)) return;

  resolver_.enter(subject.first, subject.second, ordered.order);
  add_start(layouts_[ordered.event < layouts_.size() ? ordered.event : 0], origin, record);
  const auto* lost = decoded ? std::get_if<perfdata::LostRecord>(&*decoded) : nullptr;
  out_.add(lost ? fmt::format("PERF_RECORD_LOST lost {}\n", lost->count)
                : text::describe_record(record, recording_.metadata()));
}

void ScriptFormatter::add_start(const EventLayout& layout, const perfdata::Origin& origin, perfdata::Record record) {
  using enum ScriptField;
  const ScriptFields fields = layout.fields;
  if (fields.has(comm)) {
    const auto [name, is_new] = printable_names_.try_emplace(resolver_.thread().name);
    if (is_new) name->second = printable(*name->first);
    constexpr size_t narrow_width = 8;
    if (plan_.style.is_narrow) {
      out_.add_right(std::string_view(name->second).substr(0, narrow_width), narrow_width);
    } else {
      out_.add_right(name->second, layout.has_stack ? 0 : 16);
    }
    out_.add(' ');
  }
  if (fields.has(pid) || fields.has(tid)) {
    out_.add_decimal(fields.has(pid) ? origin.pid : origin.tid, 7);
    if (fields.has(pid) && fields.has(tid)) {
      const size_t start = out_.size();
      out_.add('/');
      out_.add_decimal(origin.tid);
      out_.add_filler(out_.size() - start, 8);
    }
    out_.add(' ');
  }
  if (fields.has(cpu) && plan_.style.is_narrow) {
    out_.add_decimal(static_cast<int32_t>(origin.cpu), 3);
    out_.add(' ');
  } else if (fields.has(cpu)) {
    out_.add('[');
    origin.cpu == perfdata::no_cpu ? out_.add("-01") : out_.add_decimal(origin.cpu, 3, '0');
    out_.add("] ");
  }
  if (fields.has(misc)) add_misc(record);
  if (fields.has(tod)) time_of_day_->add(out_, origin.time, plan_.style.time.nanoseconds);
  if (!fields.has(time)) return;
  if (plan_.style.time.since == TimeStyle::Since::boot) return add_time(out_, origin.time, plan_.style.time);
  chunk_.leave_gap(ScriptChunk::Gap::Kind::time, origin.time);
}

void ScriptFormatter::add_misc(perfdata::Record record) {
  using enum perfdata::RecordType;
  namespace flag = perfdata::misc_flag;
  const size_t start = out_.size();
  const auto mode = static_cast<size_t>(record.cpu_mode());
  if (mode >= 1 && mode <= 5) out_.add(" KUHGg"[mode]);
  const perfdata::RecordType type = record.type();
  if ((type == mmap || type == mmap2) && (record.misc() & flag::mmap_data)) out_.add('M');
  if (type == comm && (record.misc() & flag::comm_exec)) out_.add('E');
  if ((type == context_switch || type == switch_cpu_wide) && (record.misc() & flag::switch_out)) {
    out_.add(record.misc() & flag::switch_out_preempt ? "Sp" : "S");
  }
  out_.add_filler(out_.size() - start, 6);
}

void ScriptFormatter::add_data_fields(const EventLayout& layout, const perfdata::Sample& sample,
                                      const perfdata::Attr& attr) {
  using enum ScriptField;
  const ScriptFields fields = layout.fields;
  if (fields.has(addr)) out_.add_address(sample.addr);
  if (fields.has(addr) && has_nameable_address(attr)) add_named_address(layout, sample.addr);
  if (fields.has(data_src)) add_data_source(sample.data_src);
  if (fields.has(weight)) out_.add_decimal(sample.weight, 16);
  if (fields.has(ins_lat)) out_.add_decimal(sample.weight2, 16);
  if (fields.has(retire_lat)) out_.add_decimal(sample.weight3, 16);
  if (fields.has(cgroup)) {
    const std::string* path = recording_.machine().cgroup_path(sample.cgroup);
    out_.add(' ');
    out_.add(path ? printable(*path) : "unknown");
  }
}

void ScriptFormatter::add_traced_branch(const EventLayout& layout, const perfdata::Sample& sample) {
  using enum ScriptField;
  const ScriptFields fields = layout.fields;
  const std::optional<itrace::BranchNote> note = itrace::BranchNote::of(sample);
  if (fields.has(flags)) out_.add(fmt::format("  {:<21} ", note ? note->flags_text() : ""));
  if (fields.has(callindent) && note) {
    namespace flag = itrace::branch_flag;
    constexpr uint32_t deepest = 2048, name_width = 32;
    const bool enters = (note->flags & (flag::call | flag::trace_begin)) != 0 && sample.addr != 0;
    const resolve::FrameId frame = resolver_.frame_in_any_mode(RuntimeAddress{enters ? sample.addr : sample.ip});
    if (fields.has(dso) && !fields.has(ip)) layout.frame_text->add_dso(out_, frame);
    const size_t start = out_.size();
    out_.add_filler(0, size_t{4} * (std::min(note->depth, deepest) + 1));
    if (enters || note->flags & (flag::back | flag::trace_end)) layout.frame_text->add_symbol(out_, frame, false);
    out_.add_filler(out_.size() - start, name_width);
  }
  if (fields.has(ip)) layout.frame_text->add_frame(out_, resolver_.sampled_frame(sample), RuntimeAddress{sample.ip});
  if (fields.has(addr)) {
    out_.add(" => ");
    out_.add_address(sample.addr);
    add_named_address(layout, sample.addr);
  }
  if (layout.has_instructions) code_.add_instructions(fields, sample);
  out_.add('\n');
  if (fields.has(srccode)) code_.add_source_line(resolver_.sampled_frame(sample));
}

void ScriptFormatter::add_named_address(const EventLayout& layout, uint64_t address) {
  const resolve::FrameId place = resolver_.frame_in_any_mode(RuntimeAddress{address});
  if (layout.fields.has(ScriptField::sym)) {
    out_.add(' ');
    layout.frame_text->add_symbol(out_, place, layout.fields.has(ScriptField::symoff));
  }
  if (layout.fields.has(ScriptField::dso)) layout.frame_text->add_dso(out_, place);
}

void ScriptFormatter::add_data_source(uint64_t data_src) {
  std::string& text = data_sources_[data_src];
  if (text.empty()) {
    const auto access = profile::MemoryAccess::from(data_src);
    text = fmt::format("{:16x} |OP {}|LVL {}|SNP {}|TLB {}|LCK {}|BLK {}", data_src, access.operation_text(),
                       access.level_text(), access.snoop_text(), access.tlb_text(), access.lock_text(),
                       access.blocked_text());
  }
  out_.add(text);
  chunk_.leave_gap(ScriptChunk::Gap::Kind::padding, text.size());
}

void ScriptFormatter::add_place(const EventLayout& layout, const perfdata::Sample& sample, const perfdata::Attr& attr) {
  FrameText& text = *layout.frame_text;
  if (!layout.has_stack) return text.add_frame(out_, resolver_.sampled_frame(sample), RuntimeAddress{sample.ip});
  out_.add('\n');
  const resolve::Stack stack = resolver_.stack(sample, attr, plan_.style.max_stack);
  const size_t depth = plan_.style.last_functions.empty() ? stack.frames.size() : shown_depth(stack.frames);
  for (size_t i = 0; i < depth; ++i) text.add_frame(out_, stack.frames[i], stack.addresses[i]);
}

size_t ScriptFormatter::shown_depth(std::span<const resolve::FrameId> stack) const {
  for (size_t i = 0; i < stack.size(); ++i) {
    const resolve::Function* function = recording_.frames().function(stack[i]);
    if (function && std::ranges::count(plan_.style.last_functions, function->name()) > 0) return i + 1;
  }
  return stack.size();
}

void ScriptFormatter::add_bpf_output(ByteSpan bytes) {
  constexpr size_t per_line = 8;
  const auto is_plain = [](char letter) { return letter >= ' ' && letter <= '~'; };
  out_.add('\n');
  for (size_t start = 0; start < bytes.size(); start += per_line) {
    const ByteSpan part = bytes.subspan(start, std::min(per_line, bytes.size() - start));
    std::string letters(as_text(part));
    std::ranges::replace_if(letters, std::not_fn(is_plain), '.');
    out_.add(fmt::format("{:>17} {:04x}: {:<23}  {}\n", start == 0 ? "BPF output:" : "", start, text::hex_bytes(part),
                         letters));
  }
  const std::string_view string = text_until_nul(bytes);
  const bool is_string = !string.empty() && std::ranges::all_of(string, is_plain) &&
                         as_text(bytes).find_first_not_of('\0', string.size()) == std::string_view::npos;
  if (is_string) out_.add(fmt::format("{:>17} \"{}\"\n", "BPF string:", string));
}

void ScriptFormatter::add_registers(const perfdata::Registers& registers) {
  if (registers.abi == perfdata::Registers::none) return;
  out_.add(" ABI:");
  out_.add_decimal(registers.abi);
  out_.add(' ');
  size_t index = 0;
  for (uint64_t rest = registers.mask; rest != 0; rest &= rest - 1) {
    out_.add_right(register_names_[std::countr_zero(rest)], 5);
    out_.add(':');
    out_.add_hex(registers.values[index++]);
    out_.add(' ');
  }
}

void ScriptFormatter::add_branch(const EventLayout& layout, const perfdata::Branch& branch) {
  if (layout.fields.has(ScriptField::brstack) || !layout.fields.has(ScriptField::brstacksym)) out_.add(' ');
  add_branch_end(layout, branch.from);
  out_.add('/');
  add_branch_end(layout, branch.to);
  out_.add(branch.mispredicted ? "/M" : branch.predicted ? "/P" : "/-");
  if (branch.reserved & 1) out_.add('N');  // Not taken.
  out_.add(branch.in_transaction ? "/X" : "/-");
  out_.add(branch.aborted ? "/A/" : "/-/");
  out_.add_decimal(uint64_t{branch.cycles});
  out_.add('/');
  out_.add(text::branch_type_name(branch));
  out_.add('/');
  out_.add(branch.speculation ? text::speculation_name(branch) : "-");
  out_.add(' ');
}

void ScriptFormatter::add_branch_end(const EventLayout& layout, uint64_t address) {
  const auto frame = [&] { return resolver_.frame_in_any_mode(RuntimeAddress{address}); };
  if (layout.fields.has(ScriptField::brstack)) {
    out_.add_hex(address);
  } else if (layout.fields.has(ScriptField::brstacksym)) {
    layout.frame_text->add_symbol(out_, frame(), true);
  } else if (const resolve::FrameKey& key = recording_.frames()[frame()]; key.dso && key.dso->in_kernel()) {
    out_.add_hex(RuntimeAddress{address} - resolver_.mapping_at(RuntimeAddress{address}, key.mode)->start);
  } else {
    out_.add_hex(raw(key.offset));
  }
  if (layout.fields.has(ScriptField::dso)) layout.frame_text->add_dso(out_, frame());
}

}  // namespace sonde::features
