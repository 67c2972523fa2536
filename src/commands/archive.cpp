#include <fmt/format.h>

#include "base/text.h"
#include "commands/input_options.h"
#include "commands/result_file.h"
#include "image/jit_dump.h"
#include "perfdata/archive_layout.h"
#include "perfdata/output_file.h"
#include "resolve/sampled_dsos.h"
#include "store/archive_contents.h"

namespace sonde::commands {
namespace {

store::RecordedJitFile jit_file_of(const resolve::Dso& dso, const perfdata::Features& features) {
  store::RecordedJitFile file{dso.identity().pid, dso.path()};
  const std::string name = store::kept_jit_name(file.pid, image::is_jit_dump_path(file.path));
  for (const perfdata::BuildIdEntry& entry : features.build_ids()) {
    if (entry.path == name) file.kept_as = entry.build_id;
  }
  return file;
}

Result<> gather_contents(resolve::Recording& recording, store::ArchiveContents& contents, Notes& notes) {
  using Kind = resolve::Dso::Kind;
  const store::RecordedKernel& kernel = recording.machine().dsos().kernel();
  for (const resolve::Dso* dso : SONDE_TRY(resolve::sampled_dsos(recording))) {
    if (const Error* problem = dso->problem()) notes.warn(*problem);
    const image::Image* image = dso->image();
    if (!image) continue;
    const store::RecordedFile file{dso->path(), dso->identity().build_id};
    if (dso->kind() == Kind::file) contents.add_file(file, *image);
    if (dso->kind() == Kind::kernel) contents.add_kernel(kernel, *image);
    if (dso->kind() == Kind::kernel_module) contents.add_module(kernel, file, *image);
    if (dso->kind() == Kind::generated) contents.add_jit_file(jit_file_of(*dso, recording.metadata().features), *image);
  }
  return {};
}

// First, so that an archive that is cut short still has it.
Result<> pack_recording(const perfdata::Metadata& metadata, TarWriter& tar) {
  namespace archived = perfdata::archived;
  SONDE_TRY(tar.add_bytes(std::string(archived::mark), as_bytes(fmt::format("{}\n", archived::mark_text))));
  for (size_t index = 0; index < metadata.stored_files.size(); ++index) {
    const std::string suffix = index == 0 ? "" : fmt::format(".{}", index - 1);
    SONDE_TRY(tar.add_file(fmt::format("{}{}", archived::recording, suffix), metadata.stored_files[index]));
  }
  return {};
}

class Archive : public Command {
 public:
  cli::OptionTable options() override {
    return input_.table() +
           cli::OptionTable{
               {'o', "output=FILE", &output_,
                "Pack the recording itself too, into this file. Its ending picks the compression: .tar.zst, .tar.gz, "
                ".tar.xz, .tar.bz2 or .tar"},
               {0, "all", &all_, "Pack the recording itself too, as -i and -o do"},
               {0, "unpack", &unpack_, "Add the programs and symbols in an archive to the build-id cache"},
           } +
           cli::refused_options("exclude-buildids");
  }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    if (operands.size() + input_.input.has_value() > 1) return fail_usage("only one file can be named");
    const bool with_recording = all_ || input_.input || output_;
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
    store::SearchOptions search = input_.recording.search;
    search.archive = recording->metadata().bundle;
    store::ArchiveContents contents(search, context.notes);
    SONDE_TRY(gather_contents(*recording, contents, context.notes));

    std::string stem = input_.path() == "-" ? "perf.data" : input_.path();
    stem.erase(stem.find_last_not_of('/') + 1);
    const std::string path = output_.value_or(stem + (with_recording ? ".tar.zst" : ".tar.bz2"));
    for (const std::string& changed : {path, path + ".old"}) SONDE_TRY(check_is_no_input(changed, input_.files()));
    perfdata::OutputFile file = SONDE_TRY(perfdata::OutputFile::create(path));
    TarWriter tar = SONDE_TRY(TarWriter::open(file.fd(), path));
    if (with_recording) SONDE_TRY(pack_recording(recording->metadata(), tar));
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

  InputOptions input_;
  std::optional<std::string> output_;
  bool all_ = false;
  bool unpack_ = false;
};

}  // namespace

extern const CommandInfo archive_command{"archive", "[FILE]",
                                         "Pack a recording with the programs and symbols that it needs elsewhere",
                                         make_command<Archive>};

}  // namespace sonde::commands
