#include "tracepoints/library.h"

#include <mutex>

#include <absl/strings/str_replace.h>

#include "base/text.h"

namespace sonde::tracepoints {
namespace {

std::mutex parser_mutex;

// Walks a print format for what the library would do unchecked: divide, index, and loop or pad by a number.
class FormatInspector {
 public:
  explicit FormatInspector(const Tracepoint& tracepoint) : tracepoint_(tracepoint) {}
  std::vector<FieldLimit> take_limits() { return std::move(limits_); }

  bool check_conversions(std::string_view format, const tep_print_arg* arg) {
    while (take_until(format, '%'), !format.empty()) {
      const std::string_view flags = format.substr(0, format.find_first_not_of("0123456789.*#+- hlLzZ"));
      if (flags.size() > 8) return false;
      for (size_t at = 0, digits = 0; at < flags.size(); ++at) {
        digits = isdigit(flags[at]) ? digits + 1 : 0;
        if (digits > 3) return false;
        if (flags[at] != '*') continue;
        const bool limits_text = at > 0 && flags[at - 1] == '.' && format.substr(at + 1, 1) == "s";
        if (!arg || (!limits_text && !require(arg, 0, sample_reach))) return false;
        arg = arg->next;
      }
      format.remove_prefix(flags.size());
      if (format.starts_with('%')) {
        format.remove_prefix(1);
      } else if (arg) {
        arg = arg->next;
      }
    }
    return true;
  }

  bool check_list(const tep_print_arg* arg) {
    while (arg && check(arg)) arg = arg->next;
    return !arg;
  }

 private:
  bool check(const tep_print_arg* arg) {
    if (!arg) return false;
    switch (arg->type) {
      case TEP_PRINT_FLAGS:
        return check(arg->flags.field);
      case TEP_PRINT_SYMBOL:
        return check(arg->symbol.field);
      case TEP_PRINT_TYPE:
        return check(arg->typecast.item);
      case TEP_PRINT_HEX:
      case TEP_PRINT_HEX_STR:
        return is_field(arg->hex.field) && require(arg->hex.size, 0, sample_reach);
      case TEP_PRINT_INT_ARRAY:
        return is_field(arg->int_array.field) && require(arg->int_array.count, 0, sample_reach) &&
               require(arg->int_array.el_size, 1, 8);
      case TEP_PRINT_OP:
        return check_operation(arg->op);
      case TEP_PRINT_FUNC:
      case TEP_PRINT_BSTRING:
        return false;
      default:
        return true;
    }
  }

  bool check_operation(const tep_print_arg_op& operation) {
    if (!operation.op || !check(operation.left) || !check(operation.right)) return false;
    if (operation.op[0] == '/' || operation.op[0] == '%') return require(operation.right, 1, UINT64_MAX);
    if (operation.op[0] == '[') return require(operation.right, 0, sample_reach);
    return operation.op[0] != '?' || operation.right->type == TEP_PRINT_OP;
  }

  static bool is_field(const tep_print_arg* arg) {
    return arg && (arg->type == TEP_PRINT_FIELD || arg->type == TEP_PRINT_DYNAMIC_ARRAY);
  }

  // Whether the value is in the range, or can be held to it sample by sample.
  bool require(const tep_print_arg* arg, uint64_t least, uint64_t most) {
    if (!arg) return false;
    if (arg->type == TEP_PRINT_ATOM) {
      const uint64_t value = arg->atom.atom ? strtoull(arg->atom.atom, nullptr, 0) : 0;
      return value >= least && value <= most;
    }
    if (arg->type == TEP_PRINT_FIELD) {
      const Field* field = tracepoint_.field(arg->field.name ? arg->field.name : "");
      if (field) limits_.push_back({static_cast<size_t>(field - tracepoint_.fields.data()), least, most});
      return field;
    }
    if (least > 0 || !check(arg)) return false;
    if (arg->type == TEP_PRINT_OP && arg->op.op[0] == '/') return require(arg->op.left, 0, most);
    return arg->type == TEP_PRINT_DYNAMIC_ARRAY_LEN;
  }

  const Tracepoint& tracepoint_;
  std::vector<FieldLimit> limits_;
};

// Respells what newer kernels write and libtraceevent 1.7 cannot follow.
std::string in_older_words(std::string_view text) {
  const size_t start = std::min(text.find("print fmt:"), text.size());
  std::string print = absl::StrReplaceAll(std::string(text.substr(start)), {{"sizeof(u8)", "1"},
                                                                            {"sizeof(u16)", "2"},
                                                                            {"sizeof(u32)", "4"},
                                                                            {"sizeof(u64)", "8"},
                                                                            {"sizeof(unsigned int)", "4"},
                                                                            {"\t", "\\t"}});
  // It has no %c, but a choice between two letters does as well between two strings.
  std::string quoted = print;
  size_t choices = 0;
  for (size_t at = 0; (at = quoted.find("? '", at)) != std::string::npos; ++at) {
    constexpr size_t size = std::string_view("? 'a' : 'b'").size();
    if (at + size > quoted.size() || quoted.compare(at + 4, 5, "' : '") != 0 || quoted[at + size - 1] != '\'') continue;
    for (const size_t quote : {2, 4, 8, 10}) quoted[at + quote] = '"';
    ++choices;
  }
  const bool are_all_choices = choices == static_cast<size_t>(absl::StrReplaceAll({{"%c", "%s"}}, &quoted));
  return std::string(text.substr(0, start)).append(are_all_choices ? quoted : print);
}

bool are_within_reach(const tep_format_field* field) {
  for (; field; field = field->next) {
    if (static_cast<uint32_t>(field->offset) > sample_reach || static_cast<uint32_t>(field->size) > sample_reach ||
        field->elementsize > 8 * sizeof(uint64_t)) {
      return false;
    }
  }
  return true;
}

}  // namespace

Library::Library(const perfdata::TracingData& machine) : handle_(tep_alloc(), tep_free) {
  if (!handle_) throw std::bad_alloc();
  tep_set_file_bigendian(handle(), machine.endian == std::endian::big ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
  tep_set_long_size(handle(), machine.long_size);
}

tep_event* Library::parse(const perfdata::FormatFile& format) {
  const std::lock_guard lock(parser_mutex);
  tep_set_loglevel(TEP_LOG_NONE);
  tep_event* event = nullptr;
  const std::string text = in_older_words(format.text);
  tep_parse_format(handle(), &event, text.data(), text.size(), format.system.c_str());
  return event;
}

std::optional<std::vector<FieldLimit>> limits_for_printing(const tep_event& event, const Tracepoint& tracepoint) {
  if (!are_within_reach(event.format.common_fields) || !are_within_reach(event.format.fields)) return std::nullopt;
  // Such a sample names its own print format, which we would not have seen.
  if (event.flags & TEP_EVENT_FL_ISBPRINT) return std::nullopt;
  if ((event.flags & TEP_EVENT_FL_FAILED) || !event.print_fmt.format) return std::nullopt;
  FormatInspector inspector(tracepoint);
  if (!inspector.check_list(event.print_fmt.args)) return std::nullopt;
  if (!inspector.check_conversions(event.print_fmt.format, event.print_fmt.args)) return std::nullopt;
  return inspector.take_limits();
}

}  // namespace sonde::tracepoints
