#include "store/series_claims.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <map>

#include <fmt/format.h>

#include "base/lines.h"
#include "base/wall_time.h"

namespace sonde::store {
namespace {

struct StoredClaim {
  std::filesystem::path path;
  std::filesystem::file_time_type written;
  std::string identity;
  std::vector<BuildId> ids;
};

std::string identity_at(int fd, const char* path, const std::string& folder) {
  struct statx status{};
  ::statx(fd, path, AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status);
  return fmt::format("{}.{}.{} {}", status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec, folder);
}

// The latest first.
std::vector<StoredClaim> read_claims(const std::string& folder) {
  std::vector<StoredClaim> claims;
  std::error_code error;
  for (const auto& file : std::filesystem::directory_iterator(folder, error)) {
    const std::string text = read_file(file.path()).value_or("");
    std::string_view rest = text;
    StoredClaim& claim =
        claims.emplace_back(StoredClaim{file.path(), file.last_write_time(error), std::string(take_until(rest, '\0'))});
    for (LineReader lines(rest); const auto line = lines.next();) {
      if (const auto id = BuildId::from_hex(*line)) claim.ids.push_back(*id);
    }
  }
  std::ranges::sort(claims, std::greater(), [](const auto& claim) { return std::tie(claim.written, claim.path); });
  return claims;
}

class PresentFiles {
 public:
  bool contain(const std::string& identity) {
    const std::string folder = identity.substr(identity.find(' ') + 1);
    const auto [entry, is_new] = is_closed_.try_emplace(folder);
    if (is_new) {
      std::error_code error;
      for (const auto& file : std::filesystem::directory_iterator(folder, error)) {
        identities_.insert(identity_at(AT_FDCWD, file.path().c_str(), folder));
      }
      entry->second = error == std::errc::permission_denied;
    }
    return entry->second || identities_.contains(identity);
  }

 private:
  std::map<std::string, bool> is_closed_;  // By folder.
  std::set<std::string> identities_;
};

UniqueFd lock_cache_folder(const BuildIdCache& cache, int operation) {
  UniqueFd folder(::open(cache.folder().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder && ::flock(folder.get(), operation) != 0 && errno == EWOULDBLOCK) folder.reset();
  return folder;
}

}  // namespace

UniqueFd share_cache(const BuildIdCache& cache) { return lock_cache_folder(cache, LOCK_SH); }

std::string SeriesClaims::identify(int fd, const std::string& path) {
  std::error_code error;
  const auto real = std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  return identity_at(fd, "", real.parent_path());
}

void SeriesClaims::begin_file(std::string identity) {
  identity_ = std::move(identity);
  names_.push_back(fmt::format("{}-{}", clock_nanoseconds(), ::getpid()));
  has_new_files_ = true;
  claim_.reset();
  claimed_.clear();
}

Result<> SeriesClaims::claim(const BuildId& id) {
  if (id.empty() || !claimed_.insert(id).second) return {};
  std::string text = id.hex() + "\n";
  if (!claim_) {
    std::error_code error;
    std::filesystem::create_directories(folder(), error);
    const std::string path = fmt::format("{}/{}", folder(), names_.back());
    claim_.reset(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (!claim_) return fail_errno("cannot write " + path, errno);
    text = identity_ + '\0' + text;
  }
  const auto written = write_fully(claim_.get(), as_bytes(text));
  if (!written) return fail_errno("cannot write in " + folder(), written.error());
  return {};
}

void SeriesClaims::end_oldest_file(bool was_deleted) {
  if (names_.empty()) return;
  if (was_deleted) deleted_.insert(names_.front());
  names_.pop_front();
  has_new_files_ = true;
}

void SeriesClaims::prune() {
  const UniqueFd lock = lock_cache_folder(cache_, LOCK_EX | LOCK_NB);
  if (!lock) return;
  has_new_files_ = false;
  std::vector<StoredClaim> absent, lapsed;
  std::set<BuildId> needed;
  PresentFiles present;
  for (StoredClaim& claim : read_claims(folder())) {
    if (deleted_.contains(claim.path.filename())) {
      lapsed.push_back(std::move(claim));
    } else if (present.contain(claim.identity)) {
      needed.insert(claim.ids.begin(), claim.ids.end());
    } else {
      absent.push_back(std::move(claim));
    }
  }
  deleted_.clear();

  uint64_t bytes = 0;
  const auto oldest = std::filesystem::file_time_type::clock::now() - longest_absence;
  for (StoredClaim& claim : absent) {
    for (const BuildId& id : claim.ids) bytes += needed.contains(id) ? 0 : cache_.bytes_for_series(id).value_or(0);
    if (bytes <= bytes_for_absent_ && claim.written > oldest) {
      needed.insert(claim.ids.begin(), claim.ids.end());
    } else {
      lapsed.push_back(std::move(claim));
    }
  }
  for (const StoredClaim& claim : lapsed) {
    bool is_cleared = true;
    for (const BuildId& id : claim.ids) {
      if (!needed.contains(id) && cache_.bytes_for_series(id)) is_cleared &= cache_.remove(id).has_value();
    }
    if (is_cleared) ::unlink(claim.path.c_str());
  }
}

}  // namespace sonde::store
