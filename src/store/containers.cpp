#include "store/containers.h"

#include <filesystem>

#include <fmt/format.h>

#include "base/text.h"

namespace sonde::store {

std::string container_root(int32_t pid) {
  if (pid <= 0) return {};
  const std::string root = fmt::format("/proc/{}/root", pid);
  std::error_code error;
  const bool has_our_root = std::filesystem::equivalent(root, "/", error);
  if (error || !std::filesystem::exists(root, error)) return {};
  const auto mounts = std::filesystem::read_symlink(fmt::format("/proc/{}/ns/mnt", pid), error);
  return has_our_root && mounts == std::filesystem::read_symlink("/proc/self/ns/mnt", error) ? "" : root;
}

std::string path_in_container(const std::string& root, const std::string& path) {
  int links_left = 40;
  std::string resolved;
  for (std::string pending = path; !pending.empty();) {
    std::string_view rest = pending;
    const std::string name(take_until(rest, '/'));
    pending = std::string(rest);
    if (name.empty() || name == ".") continue;
    if (name == "..") {
      resolved.resize(resolved.empty() ? 0 : resolved.rfind('/'));
      continue;
    }
    std::error_code error;
    const std::string link = std::filesystem::read_symlink(fmt::format("{}{}/{}", root, resolved, name), error);
    if (error) {
      resolved.append("/").append(name);
      continue;
    }
    if (--links_left < 0) return root + "/";
    if (link.starts_with('/')) resolved.clear();
    pending = fmt::format("{}/{}", link, pending);
  }
  return root + (resolved.empty() ? "/" : resolved);
}

}  // namespace sonde::store
