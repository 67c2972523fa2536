#include "kernel/dynamic_events.h"

#include <fcntl.h>

#include <cerrno>

#include <fmt/format.h>

#include "base/lines.h"
#include "base/text.h"
#include "kernel/machine.h"

namespace sonde::kernel {
namespace {

// "p:GROUP/NAME PLACE ARGUMENT...", where a return probe starts with "r" and perhaps a number.
std::optional<DynamicEvent> parse_listed_event(std::string_view line, DynamicKind kind) {
  std::string_view head = take_word(line);
  const std::string_view type = take_until(head, ':');
  if (type.empty()) return std::nullopt;
  DynamicEvent event{.kind = kind, .is_return = type.front() == 'r'};
  event.group = take_until(head, '/');
  event.name = head;
  event.place = take_word(line);
  while (!trim(line).empty()) event.arguments.emplace_back(take_word(line));
  return event;
}

std::string missing_kind_text(DynamicKind kind) {
  return fmt::format("this kernel was built without CONFIG_{}PROBE_EVENTS", kind == DynamicKind::kprobe ? 'K' : 'U');
}

Error explain_definition_errno(int error_number, DynamicKind kind) {
  switch (error_number) {
    case EACCES:
      return {.why = "this user may not change tracefs", .remedy = "run as root"};
    case EROFS:
      return {.why = "tracefs is mounted read-only", .remedy = "as root, run: mount -o remount,rw /sys/kernel/tracing"};
    case EPERM:
      return {.why = "the kernel does not permit it", .remedy = "run as root, on a kernel that is not locked down"};
    case EBUSY:
      return {.why = "it is in use", .remedy = "stop what is recording or tracing it, and try again"};
    case EILSEQ:
      return {.why = "the address is in the middle of an instruction", .remedy = "choose another offset"};
    case EINVAL:
      if (kind != DynamicKind::kprobe) break;
      return {.why = "the kernel cannot probe there",
              .remedy = "code that probing itself depends on is off limits: try a function that calls it"};
    default:
      break;
  }
  return {.why = errno_text(error_number)};
}

}  // namespace

std::string DynamicEvent::definition() const {
  std::string text = fmt::format("{}:{}/{} {}", is_return ? 'r' : 'p', group, name, place);
  for (const std::string& argument : arguments) text.append(" ").append(argument);
  return text;
}

// An entry is "[TIME] WHO: error: MESSAGE", then "  Command: DEFINITION", then a caret under the fault.
std::optional<LoggedError> find_logged_error(std::string_view log, std::string_view definition) {
  constexpr std::string_view before_message = "error: ";
  constexpr std::string_view before_command = "  Command: ";
  std::optional<LoggedError> found;
  for (std::string_view previous; !log.empty();) {
    const std::string_view line = take_until(log, '\n');
    const size_t message = previous.find(before_message);
    if (message != std::string_view::npos && line.starts_with(before_command) &&
        trim(line.substr(before_command.size())) == definition) {
      found = LoggedError{std::string(trim(previous.substr(message + before_message.size())))};
      if (const size_t caret = take_until(log, '\n').find('^'); caret < line.size() && caret >= before_command.size()) {
        std::string_view from_word = line.substr(line.rfind(' ', caret) + 1);
        found->word = take_word(from_word);
      }
    }
    previous = line;
  }
  return found;
}

Result<DynamicEvents> DynamicEvents::open(Kernel& kernel) {
  auto folder = find_tracefs(kernel);
  if (!folder) return fail("cannot reach the kernel's probes", folder.error().why, folder.error().remedy);
  return DynamicEvents(kernel, *std::move(folder));
}

std::string DynamicEvents::path_of(DynamicKind kind) const {
  return folder_ + (kind == DynamicKind::kprobe ? "/kprobe_events" : "/uprobe_events");
}

bool DynamicEvents::supports(DynamicKind kind) const {
  const auto text = kernel_->read_file(path_of(kind));
  return text || text.error() != ENOENT;
}

Result<std::vector<DynamicEvent>> DynamicEvents::list(DynamicKind kind) const {
  std::vector<DynamicEvent> events;
  const auto text = kernel_->read_file(path_of(kind));
  if (!text && text.error() == ENOENT) return events;
  if (!text) return fail_errno("cannot read " + path_of(kind), text.error(), "run as root");
  for (LineReader lines(*text); const auto line = lines.next();) {
    if (auto event = parse_listed_event(*line, kind)) events.push_back(*std::move(event));
  }
  return events;
}

SysResult<> DynamicEvents::write(DynamicKind kind, const std::string& line) const {
  const UniqueFd folder = kernel_->open_folder(folder_).value_or(UniqueFd());
  // Truncating the file would remove everyone's probes.
  const UniqueFd file(
      ::openat(folder.get(), std::string(base_name(path_of(kind))).c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!file) return tl::unexpected(errno);
  return write_fully(file.get(), as_bytes(line + "\n"));
}

Result<> DynamicEvents::add(const DynamicEvent& event) const {
  const std::string what = "cannot add " + printable(event.full_name());
  const std::string definition = event.definition();
  // The kernel would take the rest for a comment, or for another command.
  if (definition.find_first_of("#\n") != std::string::npos)
    return fail(what, "its definition has a '#' or a line break");
  const auto written = write(event.kind, definition);
  if (written) return {};
  if (!supports(event.kind)) return fail(what, missing_kind_text(event.kind));

  Error error = explain_definition_errno(written.error(), event.kind);
  const auto logged = find_logged_error(kernel_->read_file(folder_ + "/error_log").value_or(""), definition);
  if (logged && written.error() != EACCES) {
    const bool blames_place = logged->word == event.place;
    error.why = fmt::format("the kernel refuses '{}' ({})", printable(logged->word.empty() ? definition : logged->word),
                            printable(logged->message));
    if (!blames_place && written.error() == EINVAL) error.remedy.clear();
  }
  return fail(what, error.why, error.remedy);
}

Result<> DynamicEvents::remove(const DynamicEvent& event) const {
  const auto written = write(event.kind, fmt::format("-:{}/{}", event.group, event.name));
  if (written) return {};
  const Error error = explain_definition_errno(written.error(), DynamicKind::uprobe);
  return fail("cannot remove " + printable(event.full_name()), error.why, error.remedy);
}

}  // namespace sonde::kernel
