#include "features/trace/call_text.h"

#include <arpa/inet.h>

#include "base/byte_reader.h"

namespace sonde::features {
namespace {

using tracepoints::ArgumentKind;

void add_words(TextBuffer& out, const tracepoints::Vocabulary& vocabulary, uint32_t number) {
  const size_t start = out.size();
  const auto separate = [&] {
    if (out.size() > start) out.add('|');
  };
  const uint32_t value = number & vocabulary.value_bits;
  if (const std::string_view name = vocabulary.value_name(value); !name.empty()) {
    out.add(name);
  } else if (value != 0) {
    value < 0x100 ? out.add_decimal(value) : out.add_hex(value);
  }
  uint32_t rest = number & ~vocabulary.value_bits;
  for (const auto& [bits, name] : vocabulary.flags) {
    if (bits == 0 ? number != 0 : (rest & bits) != bits) continue;
    separate();
    out.add(name);
    rest &= ~bits;
  }
  if (out.size() == start && rest == 0) out.add('0');
  if (rest == 0) return;
  separate();
  out.add_hex(rest);
}

void add_internet_address(TextBuffer& out, int family, ByteSpan port, ByteSpan address) {
  char text[INET6_ADDRSTRLEN];
  out.add(", port: ");
  out.add_decimal(ntohs(load<uint16_t>(port.data())));
  out.add(", addr: ");
  out.add(::inet_ntop(family, address.data(), text, sizeof text));
}

bool add_socket_address(TextBuffer& out, const tracepoints::Vocabulary& families, ByteSpan bytes) {
  ByteReader reader(bytes);
  const auto family = reader.read<uint16_t>();
  if (!reader.ok()) return false;
  out.add("{ .family: ");
  add_words(out, families, family);
  if (family == AF_UNIX && reader.remaining() > 0) {
    const bool is_abstract = reader.rest().front() == std::byte{0};
    out.add(is_abstract ? ", path: @" : ", path: ");
    add_escaped(out, is_abstract ? as_text(reader.rest().subspan(1)) : text_until_nul(reader.rest()));
  } else if (family == AF_INET || family == AF_INET6) {
    const ByteSpan port = reader.take(2);
    reader.take(family == AF_INET ? 0 : 4);  // The flow label.
    const ByteSpan address = reader.take(family == AF_INET ? 4 : 16);
    if (reader.ok()) add_internet_address(out, family, port, address);
  }
  out.add(" }");
  return true;
}

// Registers that a call does not read hold whatever was left in them. Gives a bit for each of those.
unsigned unread_arguments(const TracedCall& call) {
  const std::string_view name = call.syscall->name;
  const auto from = [](unsigned index) { return ~0U << index; };
  const auto unless_it_creates = [&](unsigned flags) {
    constexpr uint64_t create_or_temporary = 0x40 | 0x400000;
    return call.arguments[flags] & create_or_temporary ? 0 : from(flags + 1);
  };
  if (name == "openat") return unless_it_creates(2);
  if (name == "open" || name == "mq_open") return unless_it_creates(1);
  if (name == "mmap" || name == "mmap2") return call.arguments[3] & 0x20 ? from(4) : 0;  // MAP_ANONYMOUS.
  if (name == "mremap") return call.arguments[3] & 2 ? 0 : from(4);                      // MREMAP_FIXED.
  if (name.starts_with("fcntl"))
    return call.arguments[1] == 1 || call.arguments[1] == 3 ? from(2) : 0;  // GETFD and GETFL.
  if (name != "futex" && name != "futex_time64") return 0;
  switch (call.arguments[1] & 0x7f) {
    case 0:  // WAIT.
      return from(4);
    case 1:  // WAKE.
      return from(3);
    case 9:  // WAIT_BITSET.
      return 1 << 4;
    case 10:  // WAKE_BITSET.
      return 1 << 3 | 1 << 4;
    default:
      return 0;
  }
}

// As in perf, a zero is left out, unless it stands for something.
bool is_worth_showing(const tracepoints::SyscallArgument& argument, uint64_t value) {
  switch (argument.kind) {
    case ArgumentKind::fd:
    case ArgumentKind::dirfd:
    case ArgumentKind::id:
      return true;
    case ArgumentKind::words:
      return static_cast<uint32_t>(value) != 0 || argument.vocabulary->names_zero();
    case ArgumentKind::bits:
    case ArgumentKind::int32:
    case ArgumentKind::uint32:
    case ArgumentKind::pid:
      return static_cast<uint32_t>(value) != 0;
    default:
      return value != 0;
  }
}

}  // namespace

void add_escaped(TextBuffer& out, std::string_view text) {
  size_t plain = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto c = static_cast<unsigned char>(text[i]);
    // U+0080 to U+009F are control characters too.
    const bool starts_control = c == 0xc2 && i + 1 < text.size() && (text[i + 1] & 0xe0) == 0x80;
    if (c >= ' ' && c != 0x7f && c != '"' && c != '\\' && !starts_control) continue;
    for (const size_t last = i + starts_control; i <= last; ++i) {
      out.add(text.substr(plain, i - plain));
      plain = i + 1;
      const auto byte = static_cast<unsigned char>(text[i]);
      const char spelled[] = {'\\', 'x', "0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
      out.add(byte == '"' ? "\\\"" : byte == '\\' ? "\\\\" : std::string_view(spelled, sizeof spelled));
    }
    i = plain - 1;
  }
  out.add(text.substr(plain));
}

void add_quoted(TextBuffer& out, std::string_view text) {
  out.add('"');
  add_escaped(out, text);
  out.add('"');
}

void add_task_id(TextBuffer& out, int64_t tid, const resolve::Machine& machine, resolve::Moment moment) {
  out.add_decimal(tid);
  add_task_name(out, tid, machine, moment);
}

void add_task_name(TextBuffer& out, int64_t tid, const resolve::Machine& machine, resolve::Moment moment) {
  if (tid <= 0 || tid > INT32_MAX) return;
  const resolve::Thread thread = machine.thread_at(static_cast<int32_t>(tid), static_cast<int32_t>(tid), moment);
  if (!thread.is_named) return;
  out.add(" (");
  add_escaped(out, *thread.name);
  out.add(')');
}

void CallText::add_name() const {
  if (!call.syscall->name.empty()) return out.add(call.syscall->name);
  out.add("syscall_");
  out.add_decimal(call.number);
}

void CallText::add_arguments(ArgumentStyle style) const {
  const bool shows_zeros = style.shows_zeros || !style.shows_names;
  const unsigned unread = unread_arguments(call);
  const size_t start = out.size();
  for (size_t i = 0; i < call.syscall->arguments.size(); ++i) {
    const tracepoints::SyscallArgument& argument = call.syscall->arguments[i];
    if (unread >> i & 1 || !(shows_zeros || is_worth_showing(argument, call.arguments[i]))) continue;
    if (out.size() > start) out.add(", ");
    if (style.shows_names) {
      out.add(argument.name);
      out.add(": ");
    }
    add_value(i);
  }
}

void CallText::add_value(size_t index) const {
  const tracepoints::SyscallArgument& argument = call.syscall->arguments[index];
  const uint64_t value = call.arguments[index];
  const auto as_int = static_cast<int32_t>(value);
  switch (argument.kind) {
    case ArgumentKind::bits:
      return out.add_hex(static_cast<uint32_t>(value));
    case ArgumentKind::int32:
      return out.add_decimal(as_int);
    case ArgumentKind::uint32:
      return out.add_decimal(static_cast<uint32_t>(value));
    case ArgumentKind::id:
      return as_int == -1 ? out.add("-1") : out.add_decimal(static_cast<uint32_t>(value));
    case ArgumentKind::int64:
      return out.add_decimal(static_cast<int64_t>(value));
    case ArgumentKind::size:
      return out.add_decimal(value);
    case ArgumentKind::mode: {
      char digits[8] = {'0'};
      return out.add({digits, std::to_chars(digits + 1, std::end(digits), static_cast<uint16_t>(value), 8).ptr});
    }
    case ArgumentKind::pid:
      return add_task_id(out, as_int, machine, moment);
    case ArgumentKind::fd:
      return add_descriptor(as_int);
    case ArgumentKind::dirfd:
      return as_int == OpenFiles::working_folder ? out.add("CWD") : add_descriptor(as_int);
    case ArgumentKind::words:
      return add_words(out, *argument.vocabulary, static_cast<uint32_t>(value));
    default:
      if (const auto copy = call.copy(index); !copy || !add_copy(argument.kind, *copy)) out.add_hex(value);
  }
}

bool CallText::add_copy(ArgumentKind kind, std::string_view bytes) const {
  if (kind == ArgumentKind::path || kind == ArgumentKind::text) {
    add_quoted(out, bytes);
    return true;
  }
  if (kind >= ArgumentKind::peer && call.error()) return false;  // The kernel filled in nothing.
  if (kind == ArgumentKind::sockaddr || kind == ArgumentKind::peer) {
    return add_socket_address(out, table.socket_families(), as_bytes(bytes));
  }
  const bool is_time = kind == ArgumentKind::timespec;
  ByteReader reader(as_bytes(bytes));
  const bool is_wide = is_time && bytes.size() > 2 * sizeof(int32_t);
  const int64_t first = is_wide ? reader.read<int64_t>() : reader.read<int32_t>();
  int64_t second = is_wide ? reader.read<int64_t>() : reader.read<int32_t>();
  // In a 32-bit program the upper half is padding.
  if (call.slot >= tracepoints::call_numbers) second = static_cast<int32_t>(second);
  if (!reader.ok()) return false;
  out.add(is_time ? "{ .tv_sec: " : "[");
  out.add_decimal(first);
  out.add(is_time ? ", .tv_nsec: " : ", ");
  out.add_decimal(second);
  out.add(is_time ? " }" : "]");
  return true;
}

void CallText::add_descriptor(int fd) const {
  out.add_decimal(fd);
  if (!files || fd < 0) return;
  const std::string_view name =
      call.syscall->outcome == tracepoints::Outcome::closed ? call.closed_file : files->name_of(fd);
  if (name.empty()) return;
  out.add('<');
  add_escaped(out, name);
  out.add('>');
}

void CallText::add_result() const {
  if (!call.has_returned) return out.add('?');
  if (const int error = call.error()) {
    const tracepoints::ErrnoName known = tracepoints::name_errno(error);
    if (known.name.empty()) return out.add_decimal(call.result);
    out.add("-1 ");
    out.add(known.name);
    out.add(" (");
    out.add(known.text);
    return out.add(')');
  }
  if (call.syscall->outcome == tracepoints::Outcome::address) return out.add_hex(call.result);
  if (call.syscall->outcome == tracepoints::Outcome::pid) return add_task_id(out, call.result, machine, moment);
  out.add_decimal(call.result);
}

}  // namespace sonde::features
