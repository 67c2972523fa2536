// The arguments and the result of a system call, as text. Nothing here allocates.
#pragma once
#include "base/text_buffer.h"
#include "features/trace/open_files.h"
#include "resolve/resolver.h"

namespace sonde::features {

// With C's escapes for what could drive a terminal or end the quotation.
void add_escaped(TextBuffer& out, std::string_view text);
void add_quoted(TextBuffer& out, std::string_view text);

// As in "812 (nginx)", if the thread's name is known.
void add_task_id(TextBuffer& out, int64_t tid, const resolve::Machine& machine, resolve::Moment moment);
void add_task_name(TextBuffer& out, int64_t tid, const resolve::Machine& machine, resolve::Moment moment);

struct ArgumentStyle {
  bool shows_names = true;
  bool shows_zeros = false;  // Without names they always show, as an argument is then known by its place.
};

struct CallText {
  TextBuffer& out;
  const TracedCall& call;
  const tracepoints::SyscallTable& table;
  const OpenFiles* files;  // May be null.
  const resolve::Machine& machine;
  resolve::Moment moment;

  void add_name() const;
  void add_arguments(ArgumentStyle style) const;
  void add_result() const;

 private:
  void add_value(size_t index) const;
  bool add_copy(tracepoints::ArgumentKind kind, std::string_view bytes) const;
  void add_descriptor(int fd) const;
};

}  // namespace sonde::features
