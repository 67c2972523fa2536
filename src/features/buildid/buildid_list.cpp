#include <set>

#include <fmt/format.h>

#include "base/text.h"
#include "capture/targets/existing_tasks.h"
#include "command/input_options.h"
#include "image/elf/elf_file.h"
#include "resolve/sampled_dsos.h"

namespace sonde::features {
namespace {

using FilesByPath = std::set<std::pair<std::string, BuildId>>;

Result<> print_running_kernel(Context& context) {
  const BuildId id = image::build_id_in_notes(as_bytes(context.kernel.read_file("/sys/kernel/notes").value_or("")));
  if (id.empty()) return fail("cannot find the running kernel's build id", "/sys/kernel/notes does not give one");
  context.out.line(id.hex());
  return {};
}

Result<> print_running_kernel_maps(Context& context) {
  const perfdata::SampleLayout layout{perfdata::Attr{}};
  Bytes records;
  if (!capture::describe_kernel(context.kernel, layout, records)) {
    return fail("cannot list the kernel's maps", "it hides its addresses from this user",
                "run as root, or lower kernel.kptr_restrict");
  }
  perfdata::for_each_record(records, [&](perfdata::Record record) {
    const auto map = std::get<perfdata::MmapRecord>(*decode_side_band(record, layout));
    context.out.print("{:40} {:16x} {:16x} {}\n", map.build_id.hex(), map.start, map.start + map.length,
                      map.path.starts_with("[kernel.kallsyms]") ? "[kernel.kallsyms]" : printable(map.path));
  });
  return {};
}

Result<FilesByPath> files_with_samples(resolve::Recording& recording) {
  const std::vector<const resolve::Dso*> dsos = SONDE_TRY(resolve::sampled_dsos(recording));
  FilesByPath files;
  for (const resolve::Dso* dso : dsos) files.emplace(dso->path(), dso->identity().build_id);
  return files;
}

class BuildIdList : public Command {
 public:
  cli::OptionTable options() override {
    return {
        {'i', "input=FILE", &input_.input, "Read this recording, or this ELF file, instead of perf.data"},
        {'f', "force", &input_.recording.reading.force, "Read a recording that belongs to another user"},
        {'H', "with-hits", &with_hits_, "List only the files that samples or their stacks fall in"},
        {'k', "kernel", &kernel_, "Print the build id of the running kernel"},
        {'m', "kernel-maps", &kernel_maps_, "List the running kernel and its modules, with their addresses"},
    };
  }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    context.page();
    SONDE_TRY(kernel_        ? print_running_kernel(context)
              : kernel_maps_ ? print_running_kernel_maps(context)
                             : list(context));
    return {};
  }

 private:
  Result<> list(Context& context) {
    if (const auto program = image::ElfFile::open(input_.path())) {
      if ((*program)->build_id().empty()) {
        return fail(fmt::format("{} has no build id", printable(input_.path())), {}, "link it with -Wl,--build-id");
      }
      context.out.line((*program)->build_id().hex());
      return {};
    }
    const auto recording = SONDE_TRY(input_.open(context));
    FilesByPath files;
    for (const perfdata::BuildIdEntry& entry : recording->metadata().features.build_ids()) {
      files.emplace(entry.path, entry.build_id);
    }
    if (with_hits_ || files.empty() || recording->metadata().is_pipe) files = SONDE_TRY(files_with_samples(*recording));
    for (const auto& [path, id] : files) context.out.print("{:40} {}\n", id.hex(), printable(path));
    return {};
  }

  command::InputOptions input_;
  bool with_hits_ = false;
  bool kernel_ = false;
  bool kernel_maps_ = false;
};

}  // namespace

extern const CommandInfo buildid_list_command{"buildid-list", "", "List the build ids in a recording or of a program",
                                              make_command<BuildIdList>};

}  // namespace sonde::features
