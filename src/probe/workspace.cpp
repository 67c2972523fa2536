#include "probe/workspace.h"

#include <algorithm>

#include "base/text.h"
#include "image/elf/elf_symbols.h"
#include "kernel/symbols.h"
#include "probe/program_path.h"
#include "probe/target_symbols.h"
#include "store/containers.h"

namespace sonde::probe {

Workspace::Workspace(const Settings& settings, kernel::Kernel& running, Notes& notes)
    : settings_(settings),
      running_(running),
      notes_(notes),
      files_(std::make_shared<store::FileSearch>(settings.search, notes)),
      kernels_(settings.search, *files_, running),
      sources_({.folder = settings.source_folder}, notes) {}

const std::string& Workspace::kallsyms() {
  return kallsyms_.get([this] { return running_.read_file("/proc/kallsyms").value_or(""); });
}

Result<Target*> Workspace::open(const TargetName& name) {
  if (const auto known = targets_.find(name); known != targets_.end()) return known->second.get();
  TargetParts parts = SONDE_TRY(name.kind == TargetKind::kernel   ? find_kernel()
                                : name.kind == TargetKind::module ? find_module(name.name)
                                                                  : find_program(name.name));
  const uint16_t own_machine = running_.architecture() == "x86_64"    ? EM_X86_64
                               : running_.architecture() == "aarch64" ? EM_AARCH64
                                                                      : EM_NONE;
  parts.machine = parts.code ? parts.code->machine() : own_machine;
  if (parts.machine != own_machine && parts.machine != EM_386) parts.is_other_build = true;
  SONDE_TRY(add_symbols(parts));
  return targets_.emplace(name, std::make_unique<Target>(std::move(parts), pool_)).first->second.get();
}

MachineCode& Workspace::code_of(Target& program) { return code_.try_emplace(&program, program).first->second; }

std::shared_ptr<store::FileSearch> Workspace::files_of(const TargetParts& parts) const {
  if (parts.root.empty()) return files_;
  store::SearchOptions options = settings_.search;
  options.symfs = parts.root;
  return std::make_shared<store::FileSearch>(options, notes_);
}

void Workspace::find_debug_info(TargetParts& parts, const BuildId& id, const std::string& path, bool may_download) {
  const auto files = files_of(parts);
  const auto lacks_dwarf = [&] { return !parts.debug || !image::has_dwarf(*parts.debug); };
  parts.debug = parts.code;
  if (lacks_dwarf() && parts.code) parts.debug = files->find_debug_file(*parts.code, path);
  if (!parts.debug && !id.empty()) parts.debug = files->first_match(files->debug_files_by_id(id), id, image::has_dwarf);
  if (lacks_dwarf() && may_download) {
    if (auto file = files->debuginfod().fetch(store::Debuginfod::Part::debug_info, id, path))
      parts.debug = std::move(file);
  }
  if (!parts.code) parts.code = parts.debug;
  if (lacks_dwarf()) return;
  notes_.detail("reading debug info from " + parts.debug->path());
  if (const auto link = image::supplement_link(*parts.debug)) {
    parts.supplement = files->find_supplement(*parts.debug, *link);
    if (!parts.supplement) {
      notes_.warn({"some names and types of " + path + " are unknown", link->path + " is missing or of another build",
                   "install the whole debug package, or set DEBUGINFOD_URLS"});
    }
  }
}

Result<> Workspace::add_symbols(TargetParts& parts) {
  const DebugData::File named = parts.debug && image::has_static_symbols(*parts.debug) ? parts.debug : parts.code;
  if (parts.debug && !image::has_dwarf(*parts.debug)) parts.debug = nullptr;
  parts.symbol_names = named;
  if (named) add_table_symbols(*named, SHT_SYMTAB, parts);
  if (parts.kind == TargetKind::program) {
    if (parts.symbols.empty() && parts.code->section(".gnu_debugdata"))
      add_image_symbols(files_->make_image(parts.code, parts.name), parts);
    if (parts.symbols.empty()) add_go_symbols(*parts.code, parts);
    add_table_symbols(*parts.code, SHT_DYNSYM, parts);
    return {};
  }
  if (!named) add_listed_symbols(kallsyms(), parts);
  if (!parts.symbols.empty()) return {};
  if (named)
    return fail("cannot use " + named->path(), "it has no symbols", "give the file from the kernel's debug package");
  if (parts.kind == TargetKind::kernel) {
    return fail("cannot find the kernel's symbols", "/proc/kallsyms has none", "give its vmlinux with -k");
  }
  return fail("cannot find the module " + parts.name, "it is neither loaded nor installed",
              "load it, or give -m the path of its .ko file");
}

Result<TargetParts> Workspace::find_kernel() {
  TargetParts parts;
  BuildId id = kernels_.live_build_id("/sys/kernel/notes");
  if (const std::string& given = settings_.search.vmlinux; given.empty()) {
    parts.code = kernels_.find_vmlinux({.build_id = id, .release = running_.release()});
  } else {
    const auto file = image::ElfFile::open(given);
    if (!file) {
      return fail("cannot use -k " + given, file.error().why,
                  "give the uncompressed vmlinux of the kernel's debug package, not the vmlinuz that boots");
    }
    parts.code = *file;
    parts.is_other_build = !id.empty() && std::exchange(id, parts.code->build_id()) != parts.code->build_id();
  }
  find_debug_info(parts, id, parts.code ? parts.code->path() : "the kernel", settings_.download_kernel);
  return parts;
}

Result<TargetParts> Workspace::find_module(const std::string& typed) {
  TargetParts parts{.kind = TargetKind::module, .name = kernel::module_name_of(typed)};
  const bool is_path = typed.find('/') != std::string::npos || typed.find(".ko") != std::string::npos;
  const std::string path = is_path ? typed : kernel::module_paths(running_)[parts.name];
  const auto file = image::ElfFile::open(path);
  if (is_path && !file) return Failure(file.error());
  parts.code = file.value_or(nullptr);
  if (parts.code && parts.code->type() != ET_REL)
    return fail("cannot use -m " + typed, "it is not a kernel module", "programs and libraries take -x");
  for (std::string_view info = parts.code ? as_text(parts.code->contents(".modinfo")) : ""; !info.empty();) {
    if (const std::string_view item = take_until(info, '\0'); item.starts_with("name=")) parts.name = item.substr(5);
  }
  BuildId id = kernels_.live_build_id("/sys/module/" + parts.name + "/notes/.note.gnu.build-id");
  parts.is_other_build = parts.code && !id.empty() && id != parts.code->build_id();
  if (parts.is_other_build && !is_path) {  // It was upgraded after it was loaded.
    parts.code = nullptr;
    parts.is_other_build = false;
  }
  if (parts.code) id = parts.code->build_id();
  find_debug_info(parts, id, path.empty() ? parts.name : path.substr(0, path.rfind(".ko")) + ".ko",
                  settings_.download_others);
  return parts;
}

Result<TargetParts> Workspace::find_program(const std::string& typed) {
  const ProgramPath found = SONDE_TRY(find_program_path(typed, settings_.namespace_pid));
  TargetParts parts{.kind = TargetKind::program, .name = found.path, .root = found.root};
  parts.code = SONDE_TRY(image::ElfFile::open(parts.name));
  if (parts.code->type() == ET_REL)
    return fail("cannot use -x " + typed, "it is not a program or a library", "kernel modules take -m");
  if (!store::holds_code(*parts.code)) {
    return fail("cannot use -x " + typed, "it holds no code",
                "give the program itself, and its debug file will be found");
  }
  find_debug_info(parts, parts.code->build_id(), found.inside, settings_.download_others);
  return parts;
}

std::vector<std::string> Workspace::modules_with(const NamePattern& function) {
  std::vector<std::string> modules;
  for (std::string_view rest = kallsyms(); !rest.empty();) {
    const ListedSymbol symbol = take_listed_symbol(rest);
    if (symbol.module.empty() || symbol.module == "bpf" || !symbol.is_function() ||
        std::ranges::count(modules, symbol.module))
      continue;
    if (function.match_symbol(symbol.name) != NamePattern::Match::none) modules.emplace_back(symbol.module);
  }
  return modules;
}

Result<const store::SourceFile*> Workspace::source(Target& target, const SourceName& name) {
  const image::ElfFile& debug = target.debug()->file();
  const std::string& binary = target.code()->path();
  const std::string& root = target.root();
  // Our own file of that path may be another version, so it is not read for a program of another namespace.
  auto file = root.empty() ? sources_.find(name.path, binary, debug.build_id())
                           : sources_.find(store::path_in_container(root, name.path), binary, {});
  if (!file && root.empty() && name.shown != name.path) file = sources_.find(name.shown, binary, {});
  if (!file && !root.empty()) {
    if (const auto copy = files_->debuginfod().fetch_source(debug.build_id(), name.path))
      return sources_.find(*copy, {}, {});
  }
  if (!file) {
    return fail("cannot find the source file " + name.shown, file.error().why,
                "give the directory of the sources with -s, or set DEBUGINFOD_URLS");
  }
  // The kernel's sources are unpacked at any time.
  if ((*file)->is_newer_than_binary() && target.kind() == TargetKind::program)
    notes_.warn(store::explain_newer_source(**file, binary));
  return file;
}

}  // namespace sonde::probe
