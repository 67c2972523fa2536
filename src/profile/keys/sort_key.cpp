// The table of sort keys.
#include "profile/keys/sort_key.h"

#include <fmt/format.h>

#include "base/regex.h"
#include "base/text.h"
#include "itrace/vector_note.h"
#include "profile/data_types/data_types.h"
#include "profile/keys/code_aspects.h"
#include "profile/keys/memory_access.h"
#include "profile/keys/page_sizes.h"
#include "profile/keys/tally_keys.h"
#include "profile/keys/trace_keys.h"
#include "profile/keys/wait_keys.h"

namespace sonde::profile {
namespace {

struct KeyMaker {
  const KeyOptions& options;
  resolve::Recording& recording;

  const resolve::Machine& machine() const { return recording.machine(); }
};

using Value = std::function<uint64_t(const resolve::SampleView&)>;

SortKey number_key(Value value, std::function<std::string(int64_t)> text, size_t width = 0) {
  const auto describe = [text = std::move(text)](uint64_t number) {
    return Cell{static_cast<int64_t>(number), text(static_cast<int64_t>(number))};
  };
  return {.min_width = width, .value = std::move(value), .describe = describe};
}

std::string decimal(int64_t number) { return fmt::to_string(number); }

SortKey comm_key(const KeyMaker& maker) {
  // A thread can be sampled before its first name is recorded. It then goes by that name, which is known only later.
  const auto value = [](const resolve::SampleView& seen) -> uint64_t {
    const resolve::Thread& thread = seen.thread;
    return thread.is_named ? reinterpret_cast<uintptr_t>(thread.name)
                           : uint64_t{static_cast<uint32_t>(thread.tid)} << 1 | 1;
  };
  const auto describe = [&machine = maker.machine()](uint64_t name) {
    return Cell{0, printable(name & 1 ? *machine.first_name(name >> 1) : *reinterpret_cast<const std::string*>(name))};
  };
  return {.value = value, .describe = describe};
}

// Threads such as worker-1 and worker-2 share a row.
SortKey comm_without_digits_key(const KeyMaker& maker) {
  SortKey key = comm_key(maker);
  key.describe = [whole = std::move(key.describe)](uint64_t name) {
    Cell cell;
    bool is_in_number = false;
    for (const char letter : whole(name).text) {
      const bool follows_digit = std::exchange(is_in_number, letter >= '0' && letter <= '9');
      if (!is_in_number) cell.text += letter;
      if (is_in_number && !follows_digit) cell.text += "<N>";
    }
    return cell;
  };
  return key;
}

template <int32_t resolve::Thread::* id>
SortKey task_key(const KeyMaker& maker) {
  return number_key([](const resolve::SampleView& seen) { return seen.thread.*id; },
                    [&machine = maker.machine()](int64_t task) {
                      return fmt::format("{:7}:{}", task, printable(*machine.last_name(task)));
                    });
}

// As `ps` does, a process without one goes by its name in brackets.
SortKey command_line_key(const KeyMaker& maker) {
  const auto value = [&machine = maker.machine()](const resolve::SampleView& seen) -> uint64_t {
    const resolve::Thread& thread = seen.thread;
    const std::string* line = machine.command_line(thread.pid, seen.worker.resolver.moment());
    return line ? reinterpret_cast<uintptr_t>(line) : reinterpret_cast<uintptr_t>(thread.name) | 1;
  };
  const auto describe = [](uint64_t text) {
    const std::string shown = printable(*reinterpret_cast<const std::string*>(text & ~uint64_t{1}));
    return Cell{0, text & 1 ? fmt::format("[{}]", shown) : shown};
  };
  return {.is_padded_at_end = false, .value = value, .describe = describe};
}

std::string three_digits(int64_t number) { return number < 0 ? "-001" : fmt::format("{:03}", number); }

SortKey cpu_key(const KeyMaker&) {
  SortKey key =
      number_key([](const resolve::SampleView& seen) { return static_cast<int32_t>(seen.sample.cpu); }, three_digits);
  key.has_fixed_width = true;
  return key;
}

SortKey socket_key(const KeyMaker& maker) {
  const auto value = [places =
                          maker.recording.metadata().features.cpu_topology().places](const resolve::SampleView& seen) {
    return seen.sample.cpu < places.size() ? places[seen.sample.cpu].socket : -1;
  };
  SortKey key = number_key(value, three_digits);
  key.aligns_right = true;
  return key;
}

SortKey time_key(const KeyMaker& maker) {
  const bool fine = maker.options.nanoseconds;
  SortKey key =
      number_key([quantum = maker.options.time_quantum](
                     const resolve::SampleView& seen) { return seen.sample.time / quantum * quantum; },
                 [fine](uint64_t time) {
                   constexpr uint64_t second = 1'000'000'000;
                   return fmt::format("{}.{:0{}}", time / second, time % second / (fine ? 1 : 1000), fine ? 9 : 6);
                 },
                 fine ? 16 : 12);
  key.is_padded_at_end = false;
  key.next_change = [quantum = maker.options.time_quantum](const perfdata::Sample&, uint64_t time) {
    return time + std::min(quantum - time % quantum, UINT64_MAX - time);
  };
  return key;
}

SortKey cgroup_key(const KeyMaker& maker) {
  return number_key([](const resolve::SampleView& seen) { return seen.sample.cgroup; },
                    [&machine = maker.machine()](uint64_t id) {
                      const std::string* path = machine.cgroup_path(id);
                      return path ? printable(*path) : id ? "unknown" : "N/A";
                    });
}

SortKey cgroup_namespace_key(const KeyMaker& maker) {
  const auto value = [&machine = maker.machine()](const resolve::SampleView& seen) {
    const auto [device, inode] = machine.cgroup_namespace(seen.thread.tid, seen.worker.resolver.moment());
    return device << 32 | (inode & UINT32_MAX);
  };
  return number_key(value, [](uint64_t both) { return fmt::format("{}/{:#x}", both >> 32, both & UINT32_MAX); });
}

SortKey vector_key(const KeyMaker&) {
  return number_key([](const resolve::SampleView& seen) { return itrace::VectorNote::predicate_of(seen.sample); },
                    [](int64_t mark) { return mark ? fmt::format("[{}] SVE", static_cast<char>(mark)) : ""; }, 7);
}

template <auto field, bool is_total>
SortKey weight_key(const KeyMaker&) {
  SortKey key = number_key([](const resolve::SampleView& seen) { return seen.sample.*field; }, decimal, 12);
  key.scales_by_samples = is_total;
  return key;
}

SortKey mapping_size_key(const KeyMaker&) {
  const auto value = [](const resolve::SampleView& seen) -> uint64_t {
    const resolve::Mapping* mapping =
        seen.worker.resolver.mapping_at(RuntimeAddress{seen.sample.ip}, seen.sample.cpu_mode());
    return mapping ? mapping->end - mapping->start : 0;
  };
  const auto describe = [](uint64_t size) {
    return Cell{-static_cast<int64_t>(size & INT64_MAX), size ? fmt::to_string(size) : "unknown"};
  };
  return {.aligns_right = true, .value = value, .describe = describe};
}

template <auto field, size_t width>
SortKey page_size_key(const KeyMaker&) {
  return number_key([](const resolve::SampleView& seen) { return seen.sample.*field; }, page_size_name, width);
}

SortKey sampled_address_key(const KeyMaker&) {
  return number_key([](const resolve::SampleView& seen) { return seen.sample.ip; },
                    [](uint64_t address) { return fmt::format("{:#x}", address); }, 18);
}

SortKey physical_address_key(const KeyMaker&) {
  return {.min_width = 22,
          .value = [](const resolve::SampleView& seen) { return seen.sample.phys_addr; },
          .describe = [](uint64_t address) { return Cell{.address = address, .mode = '.', .is_unnamed = true}; }};
}

// Lines of different processes are different memory, unless they are the kernel's. A process id takes 22 bits, which
// leaves room for the number of a line in 48 bits of address.
SortKey cache_line_key(const KeyMaker&) {
  constexpr int line_bits = 6, number_bits = 42;
  constexpr uint64_t number_mask = (uint64_t{1} << number_bits) - 1;
  const auto value = [](const resolve::SampleView& seen) {
    const uint64_t owner = seen.sample.addr >> 63 ? 0 : static_cast<uint32_t>(seen.sample.pid);
    return owner << number_bits | (seen.sample.addr >> line_bits & number_mask);
  };
  const auto describe = [](uint64_t line) {
    const bool is_kernel = line >> number_bits == 0 && line >> (number_bits - 1) != 0;
    return Cell{.rank = static_cast<int64_t>(line >> number_bits),
                .address = (is_kernel ? line | ~number_mask : line & number_mask) << line_bits,
                .mode = is_kernel ? 'k' : '.',
                .is_unnamed = true};
  };
  return {.is_padded_at_end = false, .value = value, .describe = describe};
}

SortKey transaction_key(const KeyMaker&) {
  const auto text = [](uint64_t flags) {
    constexpr std::string_view names[] = {"EL", "TX", "SYNC", "ASYNC", "RETRY", "CON", "CAP-WRITE", "CAP-READ"};
    std::string words;
    for (size_t bit = 0; bit < std::size(names); ++bit) {
      if (flags >> bit & 1) words.append(names[bit]) += ' ';
    }
    return flags >> 32 ? fmt::format("{}:{:x}", words, flags >> 32) : words;  // The code of the abort.
  };
  return number_key([](const resolve::SampleView& seen) { return seen.sample.transaction; }, text, 27);
}

SortKey parallelism_key(const KeyMaker& maker) {
  SortKey key =
      number_key([&machine = maker.machine()](
                     const resolve::SampleView& seen) { return machine.parallelism_at(seen.worker.resolver.moment()); },
                 decimal);
  key.aligns_right = true;
  return key;
}

Result<SortKey> parent_key(const KeyMaker& maker) {
  struct Matcher {
    Regex pattern;
    std::vector<absl::flat_hash_map<const resolve::Function*, bool>> known;  // By worker.
  };
  const std::optional<Regex> pattern = Regex::compile(maker.options.parent_pattern);
  if (!pattern) {
    return fail_usage(fmt::format("cannot use '{}' for --parent", maker.options.parent_pattern),
                      "it is not an extended regular expression");
  }
  const auto matcher = std::make_shared<Matcher>(Matcher{*pattern});
  matcher->known.resize(maker.recording.worker_count());
  const auto value = [matcher, &frames = maker.recording.frames(),
                      from_root = maker.options.parent_from_root](const resolve::SampleView& seen) -> uint64_t {
    for (size_t i = 0; i < seen.stack.size(); ++i) {
      const resolve::Function* function = frames.function(seen.stack[from_root ? seen.stack.size() - 1 - i : i]);
      if (!function || !function->has_name()) continue;
      const auto [matches, is_new] = matcher->known[seen.worker.index].try_emplace(function);
      if (is_new) matches->second = matcher->pattern.is_found_in(function->name());
      if (matches->second) return reinterpret_cast<uintptr_t>(function);
    }
    return 0;
  };
  const auto describe = [](uint64_t function) {
    return function ? Cell{0, reinterpret_cast<const resolve::Function*>(function)->name()} : Cell{1, "[other]"};
  };
  return SortKey{.value = value, .describe = describe, .needs_stack = true, .drops_zero = maker.options.require_parent};
}

template <CodeAspect (*aspect)(const KeyOptions&), bool is_padded>
SortKey code_key(const KeyMaker& maker) {
  return {.is_padded_at_end = is_padded, .code = aspect(maker.options)};
}

enum class TypeDetail { name, field, cache_line };

template <TypeDetail detail>
Result<SortKey> data_type_key(const KeyMaker& maker) {
  const std::shared_ptr<DataTypes> types = SONDE_TRY(DataTypes::make(maker.recording.metadata().features));
  const auto identify = [](const CodeSite& place) {
    return CodeAspect::Identity(reinterpret_cast<uintptr_t>(place.frame->dso),
                                raw(place.frame->offset) << 1 | place.frame->is_return);
  };
  const auto describe = [types](const CodeSite& place) {
    constexpr uint64_t line_size = 64;
    const resolve::Function* function = place.frame->is_return ? nullptr : place.site.function;
    const TypedAccess& access = types->at(function, place.frame->offset - place.start().offset);
    if (detail == TypeDetail::name || !access.type) return Cell{0, access.name};
    return Cell{0, detail == TypeDetail::field
                       ? access.text()
                       : fmt::format("{}: cache-line {}", access.name, access.offset / line_size)};
  };
  return SortKey{.code = CodeAspect{identify, describe}};
}

SortKey symbol_size_key(const KeyMaker& maker) {
  return {.aligns_right = true, .code = symbol_size_aspect(maker.options)};
}

enum class Subject { branch_source, branch_target, data };

// A code key, turned on another address than the sampled one.
template <CodeAspect (*make_aspect)(const KeyOptions&), bool is_padded, Subject subject>
SortKey address_key(const KeyMaker& maker) {
  const auto value = [](const resolve::SampleView& seen) {
    const uint64_t address = subject == Subject::data            ? seen.sample.addr
                             : subject == Subject::branch_source ? seen.branch().from
                                                                 : seen.branch().to;
    return static_cast<uint64_t>(seen.worker.resolver.frame_in_any_mode(RuntimeAddress{address}));
  };
  const auto describe = [aspect = make_aspect(maker.options), &frames = maker.recording.frames()](uint64_t frame) {
    const CodeSite place =
        place_of(static_cast<resolve::FrameId>(frame), frames, aspect.needs_function, aspect.needs_source);
    Cell cell = aspect.describe(place);
    cell.code = place.start();
    return cell;
  };
  return {
      .is_padded_at_end = is_padded, .value = value, .describe = describe, .needs_branch = subject != Subject::data};
}

SortKey branch_key(Value value, std::function<std::string(int64_t)> text) {
  SortKey key = number_key(std::move(value), std::move(text));
  key.needs_branch = true;
  return key;
}

SortKey block_key(const KeyMaker& maker) {
  const auto value = [](const resolve::SampleView& seen) {
    const auto frame = [&](uint64_t address) {
      return static_cast<uint64_t>(seen.worker.resolver.frame_in_any_mode(RuntimeAddress{address}));
    };
    return frame(seen.branch().to) << 32 | frame(seen.next_branch().from);
  };
  const auto describe = [line = source_line_aspect(maker.options), &frames = maker.recording.frames()](uint64_t ends) {
    const CodeSite first = place_of(static_cast<resolve::FrameId>(ends >> 32), frames, true, true),
                   last = place_of(static_cast<resolve::FrameId>(ends), frames, true, true);
    return Cell{.text = fmt::format("[{} -> {}]", line.describe(first).text, line.describe(last).text),
                .address = raw(first.frame->offset) << 16 | (last.frame->offset - first.frame->offset) % (1 << 16),
                .code = first.start()};
  };
  return {.min_width = 70, .aligns_right = true, .value = value, .describe = describe, .needs_branch = true};
}

SortKey mispredict_key(const KeyMaker&) {
  return branch_key(
      [](const resolve::SampleView& seen) { return seen.branch().predicted      ? 1
                                                   : seen.branch().mispredicted ? 2
                                                                                : 0; },
      [](int64_t outcome) { return std::array{"N/A", "N", "Y"}[outcome]; });
}

SortKey cycles_key(const KeyMaker&) {
  return branch_key([](const resolve::SampleView& seen) { return seen.branch().cycles; },
                    [](int64_t cycles) { return cycles ? decimal(cycles) : "-"; });
}

SortKey aborted_key(const KeyMaker&) {
  return branch_key([](const resolve::SampleView& seen) { return seen.branch().aborted; },
                    [](int64_t is_set) { return is_set ? "A" : "."; });
}

SortKey in_transaction_key(const KeyMaker&) {
  return branch_key([](const resolve::SampleView& seen) { return seen.branch().in_transaction; },
                    [](int64_t is_set) { return is_set ? "T" : "."; });
}

template <std::string (MemoryAccess::*text)() const, size_t width>
SortKey memory_key(const KeyMaker&) {
  return {.min_width = width,
          .value = [](const resolve::SampleView& seen) { return seen.sample.data_src; },
          .describe = [](uint64_t source) { return Cell{0, (MemoryAccess::from(source).*text)()}; }};
}

struct KeyEntry {
  std::string_view name;
  std::string_view heading;
  std::function<Result<SortKey>(const KeyMaker&)> make;
};

// A name may be cut short, and then means the first that it fits.
std::vector<KeyEntry> key_table() {
  using enum Subject;
  using perfdata::Sample;
  return {
      {"pid", "    Pid:Command", task_key<&resolve::Thread::tid>},
      {"comm", "Command", comm_key},
      {"dso", "Shared Object", code_key<dso_aspect, true>},
      {"symbol", "Symbol", code_key<symbol_aspect, false>},
      {"parent", "Parent symbol", parent_key},
      {"cpu", "CPU", cpu_key},
      {"socket", "Socket", socket_key},
      {"srcline", "Source:Line", code_key<source_line_aspect, false>},
      {"srcfile", "Source File", code_key<source_file_aspect, false>},
      {"local_weight", "Local Weight", weight_key<&Sample::weight, false>},
      {"weight", "Weight", weight_key<&Sample::weight, true>},
      {"cgroup", "Cgroup", cgroup_key},
      {"time", "Time", time_key},
      {"local_ins_lat", "Local INSTR Latency", weight_key<&Sample::weight2, false>},
      {"local_p_stage_cyc", "Local Retire Latency", weight_key<&Sample::weight3, false>},
      {"local_retire_lat", "Local Retire Latency", weight_key<&Sample::weight3, false>},
      {"symoff", "Symbol Offset", code_key<symbol_offset_aspect, false>},
      {"parallelism", "Parallelism", parallelism_key},
      {"tgid", "   Tgid:Command", task_key<&resolve::Thread::pid>},
      {"dso_from", "Source Shared Object", address_key<dso_aspect, true, branch_source>},
      {"dso_to", "Target Shared Object", address_key<dso_aspect, true, branch_target>},
      {"symbol_from", "Source Symbol", address_key<symbol_aspect, false, branch_source>},
      {"symbol_to", "Target Symbol", address_key<symbol_aspect, false, branch_target>},
      {"mispredict", "Branch Mispredicted", mispredict_key},
      {"cycles", "Basic Block Cycles", cycles_key},
      {"srcline_from", "From Source:Line", address_key<source_line_aspect, true, branch_source>},
      {"srcline_to", "To Source:Line", address_key<source_line_aspect, true, branch_target>},
      {"addr_from", "Source Address", address_key<symbol_offset_aspect, false, branch_source>},
      {"addr_to", "Target Address", address_key<symbol_offset_aspect, false, branch_target>},
      {"symbol_daddr", "Data Symbol", address_key<symbol_offset_aspect, false, data>},
      {"dso_daddr", "Data Object", address_key<dso_aspect, true, data>},
      {"lock", "Lock", [](const KeyMaker& maker) { return make_lock_key(maker.recording); }},
      {"locked", "Locked", memory_key<&MemoryAccess::lock_text, 6>},
      {"tlb", "TLB access", memory_key<&MemoryAccess::tlb_text, 22>},
      {"mem", "Memory access", memory_key<&MemoryAccess::level_text, 39>},
      {"snoop", "Snoop", memory_key<&MemoryAccess::snoop_text, 12>},
      {"blocked", "Blocked", memory_key<&MemoryAccess::blocked_text, 10>},
      {"cmdline", "Command Line", command_line_key},
      {"waker", "Woken by", [](const KeyMaker& maker) { return make_waker_key(maker.recording); }},
      {"state", "State", [](const KeyMaker& maker) { return make_state_key(maker.recording); }},
      {"comm_nodigit", "CommandNoDigit", comm_without_digits_key},
      {"symbol_size", "Symbol size", symbol_size_key},
      {"dso_size", "DSO size", mapping_size_key},
      {"addr", "Address", sampled_address_key},
      {"symbol_iaddr", "Code Symbol", code_key<symbol_offset_aspect, false>},
      {"dcacheline", "Data Cacheline", cache_line_key},
      {"phys_daddr", "Data Physical Address", physical_address_key},
      {"data_page_size", "Data Page Size", page_size_key<&Sample::data_page_size, 22>},
      {"code_page_size", "Code Page Size", page_size_key<&Sample::code_page_size, 0>},
      {"ins_lat", "INSTR Latency", weight_key<&Sample::weight2, true>},
      {"p_stage_cyc", "Retire Latency", weight_key<&Sample::weight3, true>},
      {"retire_lat", "Retire Latency", weight_key<&Sample::weight3, true>},
      {"transaction", "Transaction", transaction_key},
      {"abort", "Transaction abort", aborted_key},
      {"type", "Data Type", data_type_key<TypeDetail::name>},
      {"typeoff", "Data Type Offset", data_type_key<TypeDetail::field>},
      {"typecln", "Data Type Cacheline", data_type_key<TypeDetail::cache_line>},
      {"in_tx", "Branch in transaction", in_transaction_key},
      {"cgroup_id", "cgroup id (dev/inode)", cgroup_namespace_key},
      {"simd", "Simd", vector_key},
      {"block", "[Program Block Range]", block_key},
  };
}

}  // namespace

std::vector<std::string> sort_key_names() {
  std::vector<std::string> names = tally_key_names();
  names.insert(names.end(), {"sym", "trace", "trace_fields"});
  for (const KeyEntry& entry : key_table()) names.emplace_back(entry.name);
  return names;
}

Result<std::vector<SortKey>> make_sort_keys(std::string_view name, const KeyOptions& options,
                                            resolve::Recording& recording, Notes& notes) {
  if (name == "trace" || name == "trace_fields")
    return make_trace_keys(name == "trace_fields", options, recording, notes);
  if (std::optional<SortKey> key = make_tally_key(name, recording)) return std::vector{*std::move(key)};
  const std::vector<KeyEntry> table = key_table();
  const bool is_whole_name = std::ranges::count(table, name, &KeyEntry::name) > 0;
  for (const KeyEntry& entry : table) {
    if (is_whole_name ? entry.name != name : !entry.name.starts_with(name)) continue;
    SortKey key = SONDE_TRY(entry.make({options, recording}));
    key.name = entry.name;
    key.heading = entry.heading;
    return std::vector{std::move(key)};
  }
  return std::vector<SortKey>();
}

}  // namespace sonde::profile
