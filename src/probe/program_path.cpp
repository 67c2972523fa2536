#include "probe/program_path.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include <fmt/format.h>

#include "base/text.h"
#include "store/containers.h"

namespace sonde::probe {
namespace {

namespace fs = std::filesystem;

bool is_same_file(const std::string& one, const std::string& other) {
  std::error_code error;
  return fs::equivalent(one, other, error);
}

// The kernel takes no spaces, so a link that avoids them is kept.
bool suits_kernel(std::string_view path) { return path.find_first_of(" #") == std::string_view::npos; }

// Where one of the links of /proc/PID leads, as that process would write it.
std::string link_as_seen(const std::string& process, std::string_view name) {
  std::error_code error;
  const std::string root = fs::read_symlink(process + "/root", error);
  const std::string path = fs::read_symlink(fmt::format("{}/{}", process, name), error);
  return root.size() > 1 && (path + "/").starts_with(root + "/") ? path.substr(root.size()) : path;
}

ProgramPath path_in_process(const std::string& process, const std::string& typed) {
  const std::string root = process + "/root";
  const std::string inside = store::path_in_container(root, typed).substr(root.size());
  // Our own path to the file still holds when the process is gone.
  if (suits_kernel(inside) && is_same_file(inside, root + inside)) return {inside, root, inside};
  const bool keeps_link = !suits_kernel(inside) && is_same_file(root + typed, root + inside);
  return {root + (keeps_link ? typed : inside), root, inside};
}

std::vector<std::string> candidates_for(const std::string& typed, std::vector<std::string> folders) {
  if (typed.starts_with('/')) return {typed};
  if (const char* path = std::getenv("PATH"); path && typed.find('/') == std::string::npos) {
    for (const std::string_view folder : split_list(path, ':')) folders.emplace_back(folder);
  }
  for (std::string& folder : folders) folder.append("/").append(typed);
  return folders;
}

// For /proc/PID/root/..., /proc/PID/cwd/..., /proc/PID/exe and the like.
std::optional<ProgramPath> path_through_proc(const std::string& path) {
  std::string_view rest = path;
  if (!rest.starts_with("/proc/")) return std::nullopt;
  rest.remove_prefix(6);
  const auto pid = parse_unsigned(take_until(rest, '/'));
  if (!pid) return std::nullopt;
  const std::string process = fmt::format("/proc/{}", *pid);
  const std::string whole(rest);
  const std::string_view link = take_until(rest, '/');
  if (link == "root") return path_in_process(process, fmt::format("/{}", rest));
  if (link == "cwd") return path_in_process(process, fmt::format("{}/{}", link_as_seen(process, link), rest));
  ProgramPath found = path_in_process(process, link_as_seen(process, whole));
  if (!is_same_file(found.path, path)) found.path = path;  // It was deleted or replaced since it was opened.
  return found;
}

}  // namespace

Result<ProgramPath> find_program_path(const std::string& typed, std::optional<uint32_t> process) {
  std::error_code error;
  const std::string here = fs::current_path(error);
  if (auto found = path_through_proc(typed)) return *std::move(found);
  if (process) {
    const std::string folder = fmt::format("/proc/{}", *process);
    if (struct stat status{}; ::stat((folder + "/root/").c_str(), &status) != 0) {
      const std::string what = fmt::format("cannot use --target-ns {}", *process);
      return errno == ENOENT ? fail(what, "there is no such process") : fail_errno(what, errno, "run as root");
    }
    const std::vector<std::string> candidates = candidates_for(typed, {link_as_seen(folder, "cwd"), here});
    for (const std::string& candidate : candidates) {
      if (ProgramPath found = path_in_process(folder, candidate); fs::is_regular_file(found.path, error)) return found;
    }
    return path_in_process(folder, candidates.front());
  }
  const std::vector<std::string> candidates = candidates_for(typed, {here});
  const auto found =
      std::ranges::find_if(candidates, [&](const auto& each) { return fs::is_regular_file(each, error); });
  const std::string given = fs::absolute(found == candidates.end() ? candidates.front() : *found, error);
  // A link through /proc leads to a file that its text does not name.
  const std::string real = fs::canonical(given, error);
  const std::string plain = fs::path(given).lexically_normal();
  const std::string path = !error && suits_kernel(real) && is_same_file(real, given) ? real
                           : is_same_file(plain, given) || !fs::exists(given, error) ? plain
                                                                                     : given;
  return ProgramPath{path, {}, path};
}

}  // namespace sonde::probe
