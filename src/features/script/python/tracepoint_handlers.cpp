#include "features/script/python/tracepoint_handlers.h"

#include "base/text.h"
#include "tracepoints/value_names.h"

namespace sonde::features::python {
namespace {

// As in perf, a negative number of under 64 bits comes without its sign. Scripts correct for that themselves.
Ref field_value(const tracepoints::Field& field, ByteSpan raw) {
  if (const auto number = field.is_array ? std::nullopt : field.number(raw))
    return field.is_signed ? value(static_cast<int64_t>(*number)) : value(*number);
  const ByteSpan content = field.bytes(raw).value_or(ByteSpan());
  if (field.is_text) {
    // The kernel's formats do not tell text from an array of bytes, such as an address.
    const std::string_view text = text_until_nul(content);
    const auto is_text = [](char c) { return is_space(c) || static_cast<unsigned char>(c) >= ' '; };
    if (std::ranges::all_of(text, is_text) && text.size() < content.size()) return value(text);
  }
  return made(api->from_byte_array(reinterpret_cast<const char*>(content.data()), std::ssize(content)));
}

void define_value_names(Handlers& handlers, const Ref& event, const tracepoints::ValueNames& table) {
  if (table.are_flags) handlers.call_if_defined("define_flag_field", event, table.field, table.separator);
  if (!table.are_flags) handlers.call_if_defined("define_symbolic_field", event, table.field);
  for (const auto& [number, name] : table.names)
    handlers.call_if_defined(table.are_flags ? "define_flag_value" : "define_symbolic_value", event, table.field,
                             number, name);
}

}  // namespace

TracepointHandlers::TracepointHandlers(const ScriptInput& input, Handlers& handlers, SampleObjects& objects,
                                       Ref context)
    : handlers_(handlers), objects_(objects), context_(std::move(context)) {
  for (const perfdata::Event& recorded : input.recording.metadata().events.all()) {
    Event& event = events_.emplace_back();
    if (recorded.attr.type == perfdata::event_type::tracepoint)
      event.tracepoint = input.formats.find(recorded.attr.config);
    if (!event.tracepoint) continue;
    event.name = value(handler_name(*event.tracepoint));
    for (const char* name : {"common_cpu", "common_s", "common_ns", "common_pid", "common_comm", "common_callchain"})
      event.field_names.push_back(key(name));
    for (const tracepoints::Field& field : event.tracepoint->fields) event.field_names.push_back(value(field.name));
    for (const tracepoints::ValueNames& table : find_value_names(*event.tracepoint, input.formats.machine()))
      define_value_names(handlers, event.name, table);
  }
}

void TracepointHandlers::call(const HookedSample& hooked) {
  constexpr uint64_t second = 1'000'000'000;
  constexpr size_t leading = 2;  // The event's name and the context.
  Event& event = events_[hooked.event];
  if (!event.tracepoint) return;
  const Ref own = handlers_.find(event.name);
  const Ref handler = own ? own : handlers_.find(unhandled_);
  if (!handler) return;
  if (handler.get() != event.handler.get()) {
    event.handler = handler;
    event.parameters = handlers_.parameter_count(handler);
  }

  const perfdata::Sample& sample = hooked.sample;
  const auto task = event.tracepoint->task ? event.tracepoint->task->number(sample.raw) : std::nullopt;
  const Ref chain = objects_.call_chain(hooked);
  arguments_.clear();
  arguments_.push_back(event.name);
  arguments_.push_back(context_);
  arguments_.push_back(value(static_cast<int32_t>(sample.cpu)));
  arguments_.push_back(value(sample.time / second));
  arguments_.push_back(value(sample.time % second));
  arguments_.push_back(value(task ? static_cast<int32_t>(*task) : sample.tid));
  arguments_.push_back(objects_.thread_name(hooked.resolver.thread()));
  arguments_.push_back(chain);
  for (const tracepoints::Field& field : event.tracepoint->fields) arguments_.push_back(field_value(field, sample.raw));
  if (!own) {
    Ref fields = dict();
    for (size_t i = 0; i < event.field_names.size(); ++i) fields.set(event.field_names[i], arguments_[leading + i]);
    arguments_.resize(leading);
    arguments_.push_back(std::move(fields));
  }
  if (event.parameters == arguments_.size() + 1) arguments_.push_back(objects_.whole(hooked, chain));
  handlers_.call(handler, tuple_of(arguments_));
}

}  // namespace sonde::features::python
