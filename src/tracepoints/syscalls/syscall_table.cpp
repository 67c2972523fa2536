#include "tracepoints/syscalls/syscall_table.h"

#include <fnmatch.h>

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/lines.h"
#include "embedded/syscall_numbers.h"
#include "embedded/syscall_signatures.h"

namespace sonde::tracepoints {
namespace {

// In the order of their enums.
constexpr std::string_view argument_kind_words[] = {"hex",  "bits", "int",      "uint",     "long",  "size",
                                                    "id",   "mode", "pid",      "fd",       "dirfd", "",
                                                    "path", "text", "sockaddr", "timespec", "peer",  "fd_pair"};
constexpr std::string_view outcome_words[] = {"number",    "address", "pid",    "never",        "restored",
                                              "exec",      "opened",  "socket", "pipe",         "descriptor",
                                              "duplicate", "fcntl",   "closed", "closed_range", "directory"};
constexpr std::string_view unknown_signature = "arg0:hex arg1:hex arg2:hex arg3:hex arg4:hex arg5:hex";

template <typename Enum>
Enum enum_named(std::span<const std::string_view> words, std::string_view word) {
  return static_cast<Enum>(std::ranges::find(words, word) - words.begin());
}

SyscallMachine syscall_machine(std::string_view name) {
  if (name == "x86_64") return SyscallMachine::x86_64;
  if (name == "i386") return SyscallMachine::i386;
  return name == "aarch64" || name == "arm64" ? SyscallMachine::arm64 : SyscallMachine::other;
}

std::map<std::string_view, std::string_view> read_signatures(SyscallMachine machine) {
  std::map<std::string_view, std::string_view> by_name;
  for (LineReader lines(embedded::syscall_signatures); auto line = lines.next();) {
    std::string_view only_on = take_word(*line);
    const std::string_view name = take_until(only_on, '@');
    if (name != "#" && (only_on.empty() || syscall_machine(only_on) == machine)) by_name[name] = *line;
  }
  return by_name;
}

// From a line of numbers.txt, after the name.
std::optional<uint64_t> number_on(SyscallMachine machine, std::string_view columns) {
  for (const SyscallMachine column : {SyscallMachine::x86_64, SyscallMachine::i386, SyscallMachine::arm64}) {
    if (const std::string_view word = take_word(columns); column == machine) return parse_unsigned(word);
  }
  return std::nullopt;
}

std::string_view without_width(std::string_view name) {
  for (const std::string_view ending : {"_time64", "64", "32"}) {
    if (name.ends_with(ending)) return name.substr(0, name.size() - ending.size());
  }
  return name;
}

kernel::ArgumentCopy copy_for(ArgumentKind kind, uint8_t index, uint8_t time_size) {
  switch (kind) {
    case ArgumentKind::path:
    case ArgumentKind::text:
      return {kernel::copy_string, index};
    case ArgumentKind::sockaddr:
      return {kernel::copy_size_in_next, index};
    case ArgumentKind::timespec:
      return {kernel::copy_fixed_size, index, time_size};
    case ArgumentKind::peer:
      return {kernel::copy_size_behind_next, index, 0, true};
    case ArgumentKind::fd_pair:
      return {kernel::copy_fixed_size, index, 2 * sizeof(int32_t), true};
    default:
      return {};
  }
}

}  // namespace

std::string Syscall::name_or_number(int64_t number) const {
  return name.empty() ? fmt::format("syscall_{}", number) : std::string(name);
}

size_t Syscall::index_of(ArgumentKind kind) const {
  return std::ranges::find(arguments, kind, &SyscallArgument::kind) - arguments.begin();
}

SyscallTable::SyscallTable(std::string_view machine_name) : calls_(syscall_slots) {
  const SyscallMachine machine = syscall_machine(machine_name);
  vocabularies_ = make_vocabularies(machine);
  add_calls(machine, false);
  add_calls(machine == SyscallMachine::x86_64 ? SyscallMachine::i386 : SyscallMachine::other, true);
}

void SyscallTable::add_calls(SyscallMachine machine, bool is_32_bit) {
  const std::span<Syscall> half = std::span(calls_).subspan(syscall_slot(0, is_32_bit), call_numbers);
  for (LineReader lines(embedded::syscall_numbers); auto line = lines.next();) {
    const std::string_view name = take_word(*line);
    const uint64_t number = number_on(machine, *line).value_or(call_numbers);
    if (name == "#" || number >= call_numbers - 1) continue;
    half[number].name = name;
    empty_ = false;
  }
  const auto signatures = read_signatures(machine);
  Syscall unknown;
  describe(unknown, unknown_signature, is_32_bit);
  for (Syscall& call : half) {
    auto found = signatures.find(call.name);
    if (found == signatures.end() && is_32_bit) found = signatures.find(without_width(call.name));
    if (found != signatures.end()) {
      describe(call, found->second, is_32_bit);
    } else {
      call.arguments = unknown.arguments;
    }
  }
}

void SyscallTable::describe(Syscall& call, std::string_view signature, bool is_32_bit) const {
  const uint8_t time_size = is_32_bit && !call.name.ends_with("time64") ? 2 * sizeof(int32_t) : 2 * sizeof(int64_t);
  size_t copies = 0;
  for (std::string_view word : split_list(signature, ' ')) {
    if (word.starts_with('=')) {
      call.outcome = enum_named<Outcome>(outcome_words, word.substr(1));
      continue;
    }
    SyscallArgument argument{.name = take_until(word, ':')};
    if (const auto found = vocabularies_.find(word); found != vocabularies_.end()) argument.vocabulary = &found->second;
    argument.kind = argument.vocabulary ? ArgumentKind::words : enum_named<ArgumentKind>(argument_kind_words, word);
    if (is_32_bit && argument.kind == ArgumentKind::int64) argument.kind = ArgumentKind::int32;
    if (argument.kind >= ArgumentKind::path)
      call.copies.at(copies++) = copy_for(argument.kind, call.arguments.size(), time_size);
    call.arguments.push_back(argument);
  }
}

SyscallSet SyscallTable::matching(std::string_view word) const {
  const std::string pattern = lower_case(word);
  if (pattern == "*") return SyscallSet().set();
  if (pattern == "file" || pattern == "string") {
    return where([&](const Syscall& call) {
      return call.takes(ArgumentKind::path) || (pattern == "string" && call.takes(ArgumentKind::text));
    });
  }
  if (constexpr std::string_view prefix = "syscall_"; pattern.starts_with(prefix)) {
    const auto number = parse_unsigned(std::string_view(pattern).substr(prefix.size()));
    if (number && *number < call_numbers - 1) return with_same_numbers(SyscallSet().set(*number));
  }
  return where([&](const Syscall& call) {
    return !call.name.empty() && ::fnmatch(pattern.c_str(), std::string(call.name).c_str(), 0) == 0;
  });
}

std::vector<std::string> SyscallTable::names() const {
  std::vector<std::string> all;
  for (const Syscall& call : calls_) {
    if (!call.name.empty()) all.emplace_back(call.name);
  }
  return all;
}

SyscallSet with_same_numbers(const SyscallSet& calls) { return calls | calls << call_numbers | calls >> call_numbers; }

// The kernel tries the terms in turn and limits their text to a page, so neighbours become ranges.
std::string syscall_filter(const SyscallSet& wanted) {
  const SyscallSet calls = with_same_numbers(wanted);
  if (calls.all()) return {};
  std::vector<std::string> terms;
  for (size_t first = 0; first < call_numbers; ++first) {
    if (!calls[first]) continue;
    size_t last = first;
    while (last + 1 < call_numbers && calls[last + 1]) ++last;
    if (last + 1 == call_numbers) {
      terms.push_back(fmt::format("id>={}||id<0", first));
    } else {
      terms.push_back(first == last ? fmt::format("id=={}", first) : fmt::format("(id>={}&&id<={})", first, last));
    }
    first = last;
  }
  return terms.empty() ? "id<0&&id>0" : fmt::format("{}", fmt::join(terms, "||"));
}

}  // namespace sonde::tracepoints
