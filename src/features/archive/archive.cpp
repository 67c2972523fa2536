#include <sys/stat.h>

#include <set>

#include <fmt/format.h>

#include "base/lines.h"
#include "base/text.h"
#include "command/injection.h"
#include "command/result_file.h"
#include "command/typed_command.h"
#include "perfdata/reading/archive_layout.h"
#include "perfdata/writing/output_file.h"
#include "resolve/sampled_dsos.h"
#include "store/archive_contents.h"

namespace sonde::features {
namespace {

// A hardware trace can lead through any code that was mapped.
Result<std::vector<const resolve::Dso*>> needed_dsos(resolve::Recording& recording) {
  const auto sampled = SONDE_TRY(resolve::sampled_dsos(recording));
  if (!recording.counts().by_type.contains(perfdata::RecordType::auxtrace))
    return std::vector(sampled.begin(), sampled.end());
  absl::flat_hash_set<const resolve::Dso*> mapped(sampled.begin(), sampled.end());
  for (const resolve::Task& task : recording.machine().tasks()) {
    if (task.space) task.space->list_dsos(mapped);
  }
  recording.machine().kernel().list_dsos(mapped);
  mapped.erase(nullptr);
  return std::vector(mapped.begin(), mapped.end());
}

// Each line starts with one, as those of buildid-list do.
Result<std::set<BuildId>> read_build_ids(std::string_view path) {
  const std::string text = SONDE_TRY(read_file(std::string(path)));
  std::set<BuildId> ids;
  for (LineReader lines(text); auto line = lines.next();) {
    const std::string_view word = take_word(*line);
    if (word.empty()) continue;
    const auto id = BuildId::from_hex(word);
    if (!id) return cli::bad_value(fmt::format("'{}' is not a build id", printable(word)));
    ids.insert(*id);
  }
  return ids;
}

Result<> gather_contents(resolve::Recording& recording, const std::set<BuildId>& excluded,
                         store::ArchiveContents& contents, Notes& notes) {
  using Kind = resolve::Dso::Kind;
  const resolve::DsoTable& dsos = recording.machine().dsos();
  const store::RecordedKernel& kernel = dsos.kernel();
  for (const resolve::Dso* dso : SONDE_TRY(needed_dsos(recording))) {
    if (excluded.contains(dso->identity().build_id)) continue;
    if (const Error* problem = dso->problem()) notes.warn(*problem);
    const image::Image* image = dso->image();
    if (!image) continue;
    const store::RecordedFile file = dsos.file_of(dso->identity());
    if (dso->kind() == Kind::file) contents.add_file(file, *image);
    if (dso->kind() == Kind::kernel) contents.add_kernel(kernel, *image);
    if (dso->kind() == Kind::kernel_module) contents.add_module(kernel, file, *image);
    if (dso->kind() == Kind::generated) contents.add_jit_file(dsos.jit_file_of(dso->identity()), *image);
  }
  return {};
}

// First, so that an archive that is cut short still has it.
Result<> pack_recording(std::span<const std::string> files, TarWriter& tar) {
  namespace archived = perfdata::archived;
  SONDE_TRY(tar.add_bytes(std::string(archived::mark), as_bytes(fmt::format("{}\n", archived::mark_text))));
  for (size_t index = 0; index < files.size(); ++index) {
    const std::string suffix = index == 0 ? "" : fmt::format(".{}", index - 1);
    SONDE_TRY(tar.add_file(fmt::format("{}{}", archived::recording, suffix), files[index]));
  }
  return {};
}

std::string path_of_copy(const UniqueFd& copy) { return fmt::format("/proc/self/fd/{}", copy.get()); }

class Archive : public Command {
 public:
  cli::OptionTable options() override {
    return input_.table() +
           cli::OptionTable{
               {'o', "output=FILE", &output_,
                "Pack the recording itself too, into this file. Its ending picks the compression: .tar.zst, .tar.gz, "
                ".tar.xz, .tar.bz2 or .tar"},
               {0, "all", &all_, "Pack the recording itself too, as -i and -o do"},
               {0, "as-recorded", &as_recorded_,
                "Pack the recording unchanged, with any copies of stacks and the workload's arguments"},
               {0, "unpack", &unpack_, "Add the programs and symbols in an archive to the build-id cache"},
               {0, "exclude-buildids=FILE", cli::parsed_into(&excluded_, read_build_ids),
                "Leave out the programs whose build ids this file lists"},
           };
  }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    if (operands.size() + input_.input.has_value() > 1) return fail_usage("only one file can be named");
    const bool with_recording = all_ || as_recorded_ || input_.input || output_;
    if (!operands.empty()) input_.input = operands.front();
    if (!input_.input) input_.input = unpack_ ? "perf.data.tar.bz2" : "perf.data";
    SONDE_TRY(unpack_ ? unpack(context) : pack(with_recording, context));
    return {};
  }

 private:
  Result<> pack(bool with_recording, Context& context) {
    const auto recording = SONDE_TRY(input_.open(context));
    if (with_recording && recording->metadata().stored_files.empty()) {
      return fail("cannot pack a recording from a pipe", "it must be read twice", "save it to a file first");
    }
    store::ArchiveContents contents(resolve::search_options_for(recording->metadata(), input_.recording),
                                    context.notes);
    SONDE_TRY(gather_contents(*recording, excluded_, contents, context.notes));

    std::string stem = input_.path() == "-" ? "perf.data" : input_.path();
    stem.erase(stem.find_last_not_of('/') + 1);
    const std::string path = output_.value_or(stem + (with_recording ? ".tar.zst" : ".tar.bz2"));
    for (const std::string& changed : {path, path + ".old"})
      SONDE_TRY(command::check_is_no_input(changed, input_.files()));
    perfdata::OutputFile file = SONDE_TRY(perfdata::OutputFile::create(path));
    TarWriter tar = SONDE_TRY(TarWriter::open(file.fd(), path));
    if (with_recording) {
      const UniqueFd copy = as_recorded_ ? UniqueFd() : SONDE_TRY(copy_without_secrets(*recording, context));
      SONDE_TRY(pack_recording(copy ? std::vector{path_of_copy(copy)} : recording->metadata().stored_files, tar));
    }
    const size_t count = SONDE_TRY(with_recording ? contents.write_as_root(tar) : contents.write_as_cache(tar));
    SONDE_TRY(tar.close());
    SONDE_TRY(file.commit(context.notes));
    context.notes.note(with_recording
                           ? fmt::format("packed the recording and {} into {}; any command reads it with -i",
                                         counted(count, "file"), file.name())
                           : fmt::format("packed {} into {}; on the other machine, run 'sonde archive --unpack' on it",
                                         counted(count, "file"), file.name()));
    return {};
  }

  // A stack's bytes hold the environment and whatever the program was working on, and its reader needs only the calls.
  // Invalid if the recording has nothing to leave out.
  Result<UniqueFd> copy_without_secrets(const resolve::Recording& recording, Context& context) const {
    const perfdata::Metadata& metadata = recording.metadata();
    const std::vector<std::string> words = metadata.features.command_line();
    const command::TypedCommand typed(context.catalog, words, false);
    command::InjectOptions options{.input = input_};
    options.convert_chains = std::ranges::any_of(metadata.events.all(), resolve::copies_stacks, &perfdata::Event::attr);
    options.drops_arguments =
        !typed.has_arguments() && (typed.words() != words || recording.machine().has_command_lines());
    if (!options.convert_chains && !options.drops_arguments) return UniqueFd();

    UniqueFd copy = SONDE_TRY(make_temporary_file());
    options.output = path_of_copy(copy);
    if (const Result<> copied = command::run_injection(options, context); !copied) {
      return fail("cannot leave the stacks' bytes and the arguments out of the archive", copied.error().summary(),
                  "if its reader may see them, use --as-recorded");
    }
    const std::array<timespec, 2> times{{{.tv_nsec = UTIME_OMIT}, {.tv_sec = metadata.modified_time}}};
    ::futimens(copy.get(), times.data());  // Readers date a recording by it.
    if (options.convert_chains) context.notes.note("the copies of stacks became call chains; --as-recorded keeps them");
    if (options.drops_arguments) context.notes.note("left out the programs' arguments; --as-recorded keeps them");
    return copy;
  }

  Result<> unpack(Context& context) const {
    const std::string path = input_.path();
    std::optional<Bundle> bundle = SONDE_TRY(Bundle::unpack_file(path, context.notes));
    if (!bundle) return fail("cannot unpack " + path, "it is not an archive");
    SONDE_TRY(perfdata::normalize_archive(*bundle, path, context.notes));
    const store::BuildIdCache cache(context.buildid_dir);
    const size_t count = SONDE_TRY(store::add_to_cache(*bundle, cache, context.notes));
    if (count == 0) return fail("cannot unpack " + path, "it holds no file under a build id");
    context.notes.note(fmt::format("added {} to {}", counted(count, "file"), cache.folder()));
    if (perfdata::find_archived_recording(*bundle, path)) {
      context.notes.note(fmt::format("its recording needs no unpacking: sonde report -i {}", path));
    }
    return {};
  }

  command::InputOptions input_;
  std::set<BuildId> excluded_;
  std::optional<std::string> output_;
  bool all_ = false;
  bool as_recorded_ = false;
  bool unpack_ = false;
};

}  // namespace

extern const CommandInfo archive_command{"archive", "[FILE]",
                                         "Pack a recording with the programs and symbols that it needs elsewhere",
                                         make_command<Archive>};

}  // namespace sonde::features
