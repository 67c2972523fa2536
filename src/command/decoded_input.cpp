#include "command/decoded_input.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include <fmt/format.h>

#include "command/injection.h"
#include "itrace/trace_samples.h"

namespace sonde::command {
namespace {

struct DecodedInput {
  std::jthread decoder;  // It ends once the recording has closed the pipe.
  std::unique_ptr<resolve::Recording> recording;
};

void decode_into(UniqueFd pipe, InjectOptions options, Context& context) {
  sigset_t all;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
  options.output = fmt::format("/proc/self/fd/{}", pipe.get());
  const Result<> done = run_injection(options, context);
  pollfd end{pipe.get()};
  const bool is_still_read = ::poll(&end, 1, 0) == 0;
  if (!done && is_still_read) context.notes.warn(done.error());
}

}  // namespace

Result<std::shared_ptr<resolve::Recording>> open_decoded(const InputOptions& input, const perfdata::Metadata& stored,
                                                         Context& context) {
  using Use = itrace::TraceSamples::Use;
  InjectOptions options{.input = input, .shows_progress = false};
  options.trace =
      SONDE_TRY(itrace::TraceSamples::open(input.path(), input.recording, input.itrace.value_or(""),
                                           input.lists_samples ? Use::listing : Use::profile, context.notes));
  if (!options.trace) return nullptr;
  int ends[2];
  if (::pipe2(ends, O_CLOEXEC) != 0) return fail_errno("cannot decode the hardware trace", errno);
  const auto decoded = std::make_shared<DecodedInput>();
  const UniqueFd read_end(ends[0]);
  decoded->decoder = std::jthread(decode_into, UniqueFd(ends[1]), std::move(options), std::ref(context));

  resolve::RecordingOptions reading = input.recording;
  reading.search = resolve::search_options_for(stored, reading);
  decoded->recording =
      SONDE_TRY(resolve::Recording::open(fmt::format("/proc/self/fd/{}", ends[0]), reading, context.notes));
  return std::shared_ptr<resolve::Recording>(decoded, decoded->recording.get());
}

}  // namespace sonde::command
