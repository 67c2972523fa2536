#include "tracepoints/value_names.h"

#include "base/text.h"
#include "tracepoints/library.h"

namespace sonde::tracepoints {
namespace {

const char* first_field_in(const tep_print_arg* arg) {
  if (!arg) return nullptr;
  if (arg->type == TEP_PRINT_FIELD) return arg->field.name;
  if (arg->type == TEP_PRINT_TYPE) return first_field_in(arg->typecast.item);
  if (arg->type != TEP_PRINT_OP) return nullptr;
  const char* left = first_field_in(arg->op.left);
  return left ? left : first_field_in(arg->op.right);
}

void add_value_names(ValueNames table, const tep_print_arg* subject, const tep_print_flag_sym* entry,
                     std::vector<ValueNames>& found) {
  const char* field = first_field_in(subject);
  if (!field) return;
  table.field = field;
  for (; entry; entry = entry->next) {
    if (!entry->value || !entry->str) continue;
    // Where the kernel has left the name of an enum's member in place of its number, the value is not known.
    const std::string_view literal = entry->value;
    if (const auto value = parse_unsigned(literal.substr(0, literal.find_first_of("uUlL")))) {
      table.names.emplace_back(*value, entry->str);
    } else if (const auto negative = parse_signed(entry->value)) {
      table.names.emplace_back(*negative, entry->str);
    }
  }
  found.push_back(std::move(table));
}

void collect_value_names(const tep_print_arg* arg, std::vector<ValueNames>& found) {
  if (!arg) return;
  if (arg->type == TEP_PRINT_FLAGS) {
    add_value_names({.are_flags = true, .separator = arg->flags.delim ? arg->flags.delim : ""}, arg->flags.field,
                    arg->flags.flags, found);
  } else if (arg->type == TEP_PRINT_SYMBOL) {
    add_value_names({}, arg->symbol.field, arg->symbol.symbols, found);
  } else if (arg->type == TEP_PRINT_TYPE) {
    collect_value_names(arg->typecast.item, found);
  } else if (arg->type == TEP_PRINT_OP) {
    collect_value_names(arg->op.left, found);
    collect_value_names(arg->op.right, found);
  }
}

}  // namespace

std::vector<ValueNames> find_value_names(const Tracepoint& tracepoint, const perfdata::TracingData& machine) {
  Library library(machine);
  const tep_event* event = library.parse(tracepoint.format);
  std::vector<ValueNames> found;
  if (!event || (event->flags & TEP_EVENT_FL_FAILED)) return found;
  for (const tep_print_arg* arg = event->print_fmt.args; arg; arg = arg->next) collect_value_names(arg, found);
  return found;
}

}  // namespace sonde::tracepoints
