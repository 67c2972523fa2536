#include <filesystem>

#include <fmt/format.h>

#include "base/file.h"
#include "base/text.h"
#include "command/command.h"
#include "perfdata/reading/reader.h"
#include "store/cache_pruning.h"
#include "store/containers.h"
#include "store/file_search.h"
#include "store/kept_kernel.h"

namespace sonde::features {
namespace {

std::string cache_name_of(const std::string& path) {
  std::error_code error;
  return path.starts_with('[') ? path
                               : std::filesystem::weakly_canonical(std::filesystem::absolute(path), error).string();
}

class BuildidCache : public Command {
 public:
  cli::OptionTable options() override {
    const auto set_limits = [this](std::string_view text) -> Result<> {
      const auto limits = store::parse_cache_limits(text);
      if (!limits) return cli::bad_value(limits.error().why, limits.error().remedy);
      limits_ = *limits;
      return {};
    };
    return cli::OptionTable{
               {'a', "add=FILES", &add_, "Keep copies of these binaries or debug files"},
               {'u', "update=FILES", &update_, "Replace the copies of these builds"},
               {'r', "remove=FILES", &remove_, "Remove the copies of these builds"},
               {'p', "purge=FILES", &purge_, "Remove every build that was kept from these paths"},
               {'P', "purge-all", &purge_all_, "Remove everything"},
               {0, "prune=LIMITS", cli::with_value(set_limits),
                "Remove the least recently recorded, down to a size (2G), an age (30d) or both"},
               {'l', "list", &list_, "List what is kept"},
               {'M', "missing=FILE", &missing_, "List the files of this recording that are not kept"},
               {'f', "force", &force_, "Read the recording even if it belongs to another user"},
               {'k', "kcore=FILE", &core_, "Keep the running kernel's code from this file, such as /proc/kcore"},
               {0, "target-ns=PID", &namespace_pid_, "Take the paths of files as this process sees them"},
           } +
           cli::refused_options("debuginfod");
  }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    const bool has_files = !add_.empty() || !update_.empty() || !remove_.empty() || !purge_.empty();
    if (!has_files && !purge_all_ && !limits_ && !list_ && missing_.empty() && core_.empty()) {
      return fail_usage("nothing to do", {}, "use --list, --add or --prune; --help shows the rest");
    }
    cache_ = store::BuildIdCache(context.buildid_dir);
    // One bad file does not stop the others.
    Exit exit;
    const auto check = [&](const Result<>& result) {
      if (result) return;
      context.notes.error(result.error());
      exit.status = 1;
    };
    for (const std::string& path : add_) check(add(path, store::Replace::if_smaller, context));
    for (const std::string& path : remove_) check(remove(path));
    for (const std::string& path : purge_) check(purge(path, context));
    if (purge_all_) check(remove_entries(cache_.entries(), context));
    for (const std::string& path : update_) check(add(path, store::Replace::always, context));
    if (!core_.empty()) check(store::keep_kernel_code(context.kernel, core_, cache_));
    if (limits_) check(prune(context));
    if (!missing_.empty()) check(list_missing(context));
    if (list_) list(context);
    return exit;
  }

 private:
  std::string reachable(const std::string& path) const {
    return namespace_pid_ ? store::path_in_container(fmt::format("/proc/{}/root", *namespace_pid_), name_of(path))
                          : path;
  }
  // The links on this side say nothing of another namespace's.
  std::string name_of(const std::string& path) const {
    return namespace_pid_ ? (std::filesystem::path("/") / path).lexically_normal().string() : cache_name_of(path);
  }

  Result<> add(const std::string& path, store::Replace replace, Context& context) const {
    const UniqueFd fd = SONDE_TRY(open_regular_file(reachable(path)));
    const auto file = SONDE_TRY(image::ElfFile::from_descriptor(fd.get(), path));
    const auto part = store::holds_code(*file) ? store::CachedPart::elf : store::CachedPart::debug;
    SONDE_TRY(cache_.add_file(fd.get(), name_of(path), file->build_id(), part, replace));
    context.notes.detail(fmt::format("kept {} as {}", path, file->build_id().hex()));
    return {};
  }

  Result<> remove(const std::string& path) const {
    const BuildId id = SONDE_TRY(image::ElfFile::open(reachable(path)))->build_id();
    if (id.empty()) return fail("cannot remove " + path, "it has no build id, so it was never kept");
    return cache_.remove(id);
  }

  Result<> purge(const std::string& path, Context& context) const {
    std::vector<store::CacheEntry> entries = cache_.entries();
    std::erase_if(entries, [name = name_of(path)](const auto& entry) { return entry.name != name; });
    if (entries.empty()) context.notes.note("nothing was kept from " + path);
    return remove_entries(entries, context);
  }

  Result<> prune(Context& context) const {
    const auto entries = store::entries_to_prune(cache_.entries(), *limits_, std::chrono::system_clock::now());
    SONDE_TRY(remove_entries(entries, context));
    uint64_t bytes = 0;
    for (const store::CacheEntry& entry : entries) bytes += entry.bytes;
    context.notes.note(fmt::format("removed {} ({:.1f} MB) from {}", counted(entries.size(), "build"),
                                   static_cast<double>(bytes) / (1 << 20), cache_.folder()));
    return {};
  }

  Result<> remove_entries(std::span<const store::CacheEntry> entries, Context& context) const {
    for (const store::CacheEntry& entry : entries) {
      SONDE_TRY(cache_.remove(entry.build_id));
      context.notes.detail(fmt::format("removed {} {}", entry.build_id.hex(), entry.name));
    }
    return {};
  }

  Result<> list_missing(Context& context) const {
    perfdata::Reader reader = SONDE_TRY(perfdata::Reader::open(missing_, context.notes, {.force = force_}));
    SONDE_TRY(reader.skip_to_end());
    for (const perfdata::BuildIdEntry& entry : reader.metadata().features.build_ids()) {
      if (!cache_.contains(entry.build_id)) context.out.print("{} {}\n", entry.build_id.hex(), printable(entry.path));
    }
    return {};
  }

  void list(Context& context) const {
    for (const store::CacheEntry& entry : cache_.entries()) {
      context.out.print("{} {}\n", entry.build_id.hex(), printable(entry.name));
    }
  }

  std::vector<std::string> add_, update_, remove_, purge_;
  std::string missing_, core_;
  std::optional<uint32_t> namespace_pid_;
  std::optional<store::CacheLimits> limits_;
  bool purge_all_ = false;
  bool list_ = false;
  bool force_ = false;
  store::BuildIdCache cache_;
};

}  // namespace

extern const CommandInfo buildid_cache_command{"buildid-cache", "", "Manage the build-id cache of profiled binaries",
                                               make_command<BuildidCache>};

}  // namespace sonde::features
