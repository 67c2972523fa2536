#include "features/script/python/python_script.h"

#include <fmt/format.h>

#include "base/text.h"
#include "cli/config.h"
#include "embedded/script_core_py.h"
#include "embedded/script_host_py.h"
#include "embedded/script_util_py.h"
#include "features/script/plugins/installed_scripts.h"
#include "features/script/plugins/sample_facts.h"
#include "features/script/python/count_handlers.h"
#include "features/script/python/sample_objects.h"
#include "features/script/python/table_export.h"
#include "features/script/python/tracepoint_handlers.h"
#include "text/record_text.h"
#include "tracepoints/syscalls/syscall_table.h"

namespace sonde::features {

class PythonScript::Session {
 public:
  using Ref = python::Ref;

  Session(const ScriptInput& input, Notes& notes)
      : handlers(load_host()),
        counts(input.recording.metadata().events, handlers),
        input_(input),
        instructions_(notes) {}

  // `owner` is how the script's questions find this, for as long as it lasts.
  void run_script(PythonScript* owner, Context& context) {
    using namespace python;
    static constexpr Method ask{"ask", [](Object* self, Object* question) {
                                  const auto* script = static_cast<PythonScript*>(api->open_capsule(self, nullptr));
                                  const auto asked = static_cast<Question>(api->to_signed(question));
                                  return (script->session_ ? script->session_->answer(asked) : none()).release();
                                }};
    const Ref capsule = made(api->make_capsule(owner, nullptr, nullptr));
    const Ref words = list(), settings = dict();
    for (const std::string& word : owner->words_) words.append(bytes(as_bytes(word)));
    const cli::Config config = cli::Config::from_files(context.config_paths, context.notes);
    for (const cli::Setting& setting : config.all()) settings.set(value(setting.name), value(setting.value));
    const Ref script_context = handlers.call_host(
        "prepare", tuple(made(api->make_function(&ask, capsule.get(), nullptr)), settings,
                         bytes(as_bytes(perf_exec_path())), embedded::script_core_py, embedded::script_util_py));
    const Ref choices = handlers.call_host("run", tuple(words));
    if (!choices) return;
    tracepoints_.emplace(input_, handlers, objects_, script_context);
    handlers.call_if_defined("trace_begin");
    const long mode = api->to_signed(choices.get());
    if (mode != 0) tables_.emplace(input_, handlers, mode == 2);
  }

  void take(const HookedSample& hooked) {
    if (handlers.status()) return;
    current_ = &hooked;
    if (input_.recording.metadata().events[hooked.event].attr.type == perfdata::event_type::tracepoint) {
      tracepoints_->call(hooked);
    } else if (tables_) {
      tables_->add_sample(hooked);
    } else if (const Ref handler = handlers.find(process_event_)) {
      handlers.call(handler, python::tuple(objects_.whole(hooked, objects_.call_chain(hooked))));
    }
    current_ = nullptr;
  }

  void take_side_band(const perfdata::OrderedRecord& ordered) {
    using enum perfdata::RecordType;
    const perfdata::Record record = ordered.record;
    const perfdata::SampleLayout& layout = text::layout_of(record, input_.recording.metadata().events);
    const perfdata::Origin origin = layout.origin_of(record);
    const auto cpu = static_cast<int32_t>(origin.cpu);
    if (record.type() == throttle || record.type() == unthrottle) {
      ByteReader reader(record.body());
      const auto time = reader.read<uint64_t>(), id = reader.read<uint64_t>(), stream = reader.read<uint64_t>();
      return handlers.call_if_defined(record.type() == throttle ? "throttle" : "unthrottle", time, id, stream, cpu,
                                      origin.pid, origin.tid);
    }
    const auto decoded = perfdata::decode_side_band(record, layout);
    if (!decoded) return;
    const auto* change = std::get_if<perfdata::SwitchRecord>(&*decoded);
    if (tables_)
      return change ? tables_->add_switch(*change, origin, ordered.order) : tables_->note(*decoded, origin.time);
    if (!change) return;
    constexpr int host = -1, no_guest = 0, no_vcpu = -1;
    handlers.call_if_defined("context_switch", origin.time, cpu, origin.pid, origin.tid,
                             change->is_cpu_wide ? change->other_pid : -1, change->is_cpu_wide ? change->other_tid : -1,
                             host, change->is_out, change->is_preempted, no_guest, no_vcpu);
  }

  python::Handlers handlers;
  python::CountHandlers counts;

 private:
  // As Question in host.py.
  enum class Question { flags, preempt_count, instruction, source_line, source_code, syscall_names };

  static Ref load_host() {
    constexpr int whole_module = 257;
    const std::string source(embedded::script_host_py);
    const Ref code = python::made(python::api->compile(source.c_str(), "<sonde>", whole_module));
    return python::made(python::api->run_as_module("_sonde_host", code.get()));
  }

  Ref answer(Question question) {
    using namespace python;
    if (question == Question::syscall_names) return syscall_names();
    if (!current_) return none();
    if (question == Question::flags || question == Question::preempt_count) {
      // Every tracepoint's sample has them after its two bytes of type.
      const size_t offset = question == Question::flags ? 2 : 3;
      return value(offset < current_->sample.raw.size() ? static_cast<int>(current_->sample.raw[offset]) : -1);
    }
    const resolve::FrameTable& frames = input_.recording.frames();
    const resolve::FrameId frame = current_->resolver.sampled_frame(current_->sample);
    if (question == Question::instruction) {
      const Bytes instruction = instructions_.read(frames[frame]);
      return instruction.empty() ? none() : bytes(instruction);
    }
    const resolve::Site& site = frames.sites(frame).front();
    const Ref path = site.file.empty() ? none() : value(site.file);
    if (question == Question::source_line) return tuple(path, site.line);
    if (site.file.empty()) return tuple(path, site.line, none());
    const auto file = input_.sources.find(site.file, *frames[frame].dso->image());
    return tuple(path, site.line, file ? value((*file)->line(site.line)) : none());
  }

  Ref syscall_names() const {
    const tracepoints::SyscallTable table(input_.recording.metadata().features.text(perfdata::Feature::arch));
    Ref names = python::dict();
    for (size_t number = 0; number < tracepoints::call_numbers; ++number) {
      if (!table[number].name.empty()) names.set(python::value(number), python::value(table[number].name));
    }
    return names;
  }

  ScriptInput input_;
  python::SampleObjects objects_{input_};
  std::optional<python::TracepointHandlers> tracepoints_;
  std::optional<python::TableExport> tables_;
  InstructionReader instructions_;
  Ref process_event_ = python::key("process_event");
  const HookedSample* current_ = nullptr;  // While a handler has it.
};

PythonScript::PythonScript(std::vector<std::string> words) : words_(std::move(words)) {}

// When a recording fails halfway, what the script has printed is still to be written.
PythonScript::~PythonScript() {
  if (!session_) return;
  session_.reset();
  python::api->finalize();
}

Result<std::unique_ptr<PythonScript>> PythonScript::load(std::vector<std::string> words) {
  SONDE_TRY(python::start_interpreter());
  return std::unique_ptr<PythonScript>(new PythonScript(std::move(words)));
}

void PythonScript::start(const ScriptInput& input, Context& context) {
  session_ = std::make_unique<Session>(input, context.notes);
  session_->run_script(this, context);
  perfdata::for_each_record(early_records_, [&](perfdata::Record record) { session_->counts.take(record); });
}

bool PythonScript::passes(const HookedSample& hooked) {
  session_->take(hooked);
  return false;
}

void PythonScript::take_side_band(const perfdata::OrderedRecord& record) { session_->take_side_band(record); }

void PythonScript::take_count_record(perfdata::Record record) {
  if (session_) return session_->counts.take(record);
  ByteWriter(early_records_).append(record.bytes());
}

bool PythonScript::has_ended() const { return session_->handlers.status().has_value(); }

Result<Exit> PythonScript::finish() {
  session_->handlers.call_if_defined("trace_end");
  const int status = session_->handlers.status().value_or(0);
  session_.reset();
  const bool is_written = python::api->finalize() == 0;
  const std::string what = fmt::format("the script '{}' has failed", printable(words_.front()));
  if (status == python::Handlers::failed) return fail(what, "it raised the exception above");
  if (!is_written) return fail(what, "its output could not be written");
  return Exit{status};
}

}  // namespace sonde::features
