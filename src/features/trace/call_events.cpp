#include "features/trace/call_events.h"

#include "base/text.h"

namespace sonde::features {

tracepoints::SyscallSet calls_entered_by(std::string_view event, const tracepoints::SyscallTable& table) {
  constexpr std::string_view start = "syscalls:sys_enter_";
  if (!event.starts_with(start)) return event == "syscalls:*" ? table.matching("*") : tracepoints::SyscallSet();
  const std::string_view name = event.substr(start.size());
  const tracepoints::SyscallSet calls = table.matching(name);
  // Inside the kernel, some are known by a later version: newfstat, newuname.
  return calls.none() && name.starts_with("new") ? table.matching(name.substr(3)) : calls;
}

std::optional<CallEvent> CallEvent::of(const tracepoints::Tracepoint& tracepoint,
                                       const tracepoints::SyscallTable& table) {
  const tracepoints::SyscallSet calls = calls_entered_by(tracepoint.name, table);
  CallEvent event;
  // These tracepoints do not fire in 32-bit programs, whose calls are in the table's second half.
  while (event.slot_ < tracepoints::call_numbers && !calls[event.slot_]) ++event.slot_;
  if (event.slot_ == tracepoints::call_numbers) return std::nullopt;
  event.syscall_ = &table[event.slot_];
  for (const tracepoints::Field& field : tracepoint.fields) {
    if (!field.name.starts_with("__"))
      event.arguments_.push_back({&field, tracepoint.field("__" + field.name + "_val")});
  }
  if (event.arguments_.size() != event.syscall_->arguments.size()) return std::nullopt;
  return event;
}

bool CallEvent::read(ByteSpan raw, TracedCall& call) const {
  call.syscall = syscall_;
  call.slot = slot_;
  call.number = static_cast<int64_t>(slot_);
  call.copied = 0;
  for (size_t index = 0; index < arguments_.size(); ++index) {
    const auto value = arguments_[index].value->number(raw);
    if (!value) return false;
    call.arguments[index] = *value;
    const tracepoints::ArgumentKind kind = syscall_->arguments[index].kind;
    const bool is_string = kind == tracepoints::ArgumentKind::path || kind == tracepoints::ArgumentKind::text;
    const auto text = is_string && arguments_[index].text ? arguments_[index].text->bytes(raw) : std::nullopt;
    if (text && !text->empty()) call.set_copy(index, text_until_nul(*text));
  }
  return true;
}

}  // namespace sonde::features
