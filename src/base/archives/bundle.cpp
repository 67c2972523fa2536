#include "base/archives/bundle.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <memory>

#include <fmt/format.h>

#include "base/archives/libarchive.h"
#include "base/archives/stream_decompressor.h"
#include "base/text.h"

namespace sonde {
namespace {

constexpr size_t max_bundled_files = 50'000;

std::string plain_member_name(std::string_view name) {
  return (std::filesystem::path("/") += name).lexically_normal().relative_path();
}

// Each file holds a descriptor, and a system-wide recording can need more than the usual 1,024.
void allow_all_descriptors() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

class Unpacker {
 public:
  Unpacker(const Libarchive& library, const Bundle::Source& source, const std::string& name)
      : library_(library), source_(source), name_(name), stream_(library.read_new(), library.read_free) {}

  Result<std::optional<Bundle>> run(Notes& notes) {
    // Only what libarchive unpacks itself: for some other kinds it would run a program.
    for (auto* support :
         {library_.read_support_filter_bzip2, library_.read_support_format_tar, library_.read_support_format_raw}) {
      support(stream_.get());
    }
    is_damaged_ = library_.read_open(stream_.get(), this, nullptr, supply, nullptr) < ARCHIVE_WARN;
    allow_all_descriptors();
    while (archive_entry* entry = next_entry()) {
      if (library_.format(stream_.get()) == ARCHIVE_FORMAT_RAW && library_.filter_count(stream_.get()) == 1 &&
          !decompressor_) {
        return std::nullopt;
      }
      SONDE_TRY(take(entry));
    }
    if (source_error_) return Failure(*source_error_);
    while (!is_damaged_ && decompressor_ && !SONDE_TRY(next_bytes()).empty()) {
      // After a tar file's end comes the stream's checksum.
      if (has_expanded_too_far(packed_bytes_, decompressed_bytes_)) return too_far();
    }
    if (is_damaged_ || state_ != StreamDecompressor::State::between_streams) {
      const std::string why =
          state_ == StreamDecompressor::State::inside_stream && is_at_end_ ? "its compressed data has no end"
          : state_ == StreamDecompressor::State::damaged                   ? "its compressed data is corrupt"
                                                         : printable(library_.last_error(stream_.get()));
      if (unpacked_bytes_ == 0) return fail("cannot unpack " + name_, why);
      notes.warn({fmt::format("{} is cut short or damaged at byte {}", name_, packed_bytes()), why,
                  "all that it holds before that is used"});
    }
    return std::move(bundle_);
  }

 private:
  static la_ssize_t supply(archive*, void* opaque, const void** data) {
    auto& self = *static_cast<Unpacker*>(opaque);
    const Result<ByteSpan> bytes = self.next_bytes();
    if (!bytes) self.source_error_ = bytes.error();
    *data = bytes ? bytes->data() : nullptr;
    return bytes ? static_cast<la_ssize_t>(bytes->size()) : ARCHIVE_FATAL;
  }

  Result<> read_packed() {
    packed_ = SONDE_TRY(source_());
    if (packed_bytes_ == 0) decompressor_ = StreamDecompressor::for_start(packed_);
    packed_bytes_ += packed_.size();
    is_at_end_ = packed_.empty();
    return {};
  }

  // None at the end, and after damage.
  Result<ByteSpan> next_bytes() {
    while (state_ != StreamDecompressor::State::damaged) {
      if (packed_.empty() && !is_at_end_) SONDE_TRY(read_packed());
      if (!decompressor_) return std::exchange(packed_, {});
      std::span<std::byte> room = buffer_;
      state_ = decompressor_->step(packed_, room);
      const size_t size = buffer_.size() - room.size();
      decompressed_bytes_ += size;
      if (size > 0 || is_at_end_) return ByteSpan(buffer_).first(size);
    }
    return {};
  }

  uint64_t packed_bytes() const {
    return decompressor_ ? packed_bytes_ - packed_.size() : library_.filter_bytes(stream_.get(), -1);
  }

  Failure too_far() const {
    return fail("will not unpack " + name_, std::string(expanded_too_far), "if you trust it, unpack it yourself");
  }

  archive_entry* next_entry() {
    archive_entry* entry = nullptr;
    const int status = is_damaged_ ? ARCHIVE_EOF : library_.read_next_header(stream_.get(), &entry);
    is_damaged_ |= status == ARCHIVE_RETRY || status < ARCHIVE_WARN;
    return status == ARCHIVE_EOF || is_damaged_ ? nullptr : entry;
  }

  Result<> take(archive_entry* entry) {
    if (++entries_ > max_bundled_files) {
      return fail("cannot unpack " + name_, fmt::format("it holds over {} files", max_bundled_files));
    }
    const char* name = library_.entry_pathname(entry);
    UniqueFd file = SONDE_TRY(make_temporary_file());
    SONDE_TRY(copy_data(file.get()));
    if (!name || library_.entry_filetype(entry) != AE_IFREG) return {};
    const timespec time{.tv_sec = library_.entry_mtime(entry)};
    ::futimens(file.get(), std::array{time, time}.data());
    bundle_.add(name, std::move(file));
    return {};
  }

  Result<> copy_data(int to) {
    for (uint64_t end = 0;;) {
      // Block by block, as a read that fails loses what it had gathered.
      const void* block = nullptr;
      size_t size = 0;
      la_int64_t offset = 0;
      const int status = library_.read_data_block(stream_.get(), &block, &size, &offset);
      is_damaged_ = status < ARCHIVE_WARN || offset < 0;
      if (is_damaged_) return {};
      // A sparse member's holes count too.
      unpacked_bytes_ += std::max<uint64_t>(offset + size, end) - end;
      end = std::max<uint64_t>(offset + size, end);
      if (has_expanded_too_far(packed_bytes(), unpacked_bytes_)) return too_far();
      if (status == ARCHIVE_EOF)
        return ::ftruncate(to, end) == 0 ? Result<>() : fail_errno("cannot unpack " + name_, errno);
      if (const auto written = write_fully_at(to, {static_cast<const std::byte*>(block), size}, offset); !written) {
        return fail_errno("cannot unpack " + name_, written.error(), "set TMPDIR to a directory with more room");
      }
    }
  }

  const Libarchive& library_;
  const Bundle::Source& source_;
  const std::string& name_;
  std::unique_ptr<archive, int (*)(archive*)> stream_;
  Bundle bundle_;
  std::unique_ptr<StreamDecompressor> decompressor_;  // Null if the bytes go to libarchive as they are.
  StreamDecompressor::State state_ = StreamDecompressor::State::between_streams;
  ByteSpan packed_;
  Bytes buffer_ = Bytes(256 << 10);
  uint64_t packed_bytes_ = 0;
  uint64_t decompressed_bytes_ = 0;
  bool is_at_end_ = false;
  std::optional<Error> source_error_;
  uint64_t unpacked_bytes_ = 0;
  size_t entries_ = 0;
  bool is_damaged_ = false;
};

}  // namespace

bool has_expanded_too_far(uint64_t packed_bytes, uint64_t unpacked_bytes) {
  constexpr uint64_t always_allowed = 256 << 20;
  return unpacked_bytes > always_allowed && unpacked_bytes / 2000 > packed_bytes;
}

Result<std::optional<Bundle>> Bundle::unpack(const Source& source, const std::string& name, Notes& notes) {
  return Unpacker(*SONDE_TRY(Libarchive::load()), source, name).run(notes);
}

Result<std::optional<Bundle>> Bundle::unpack_file(const std::string& path, Notes& notes) {
  const UniqueFd file = SONDE_TRY(open_regular_file(path));
  Bytes buffer(256 << 10);
  const auto read = [&]() -> Result<ByteSpan> {
    const auto size = read_fully(file.get(), buffer);
    if (!size) return fail_errno("cannot read " + path, size.error());
    return ByteSpan(buffer).first(*size);
  };
  return unpack(read, path, notes);
}

std::string Bundle::path_of(std::string_view name) const {
  const auto found = files_.find(plain_member_name(name));
  return found == files_.end() ? std::string() : fmt::format("/proc/self/fd/{}", found->second.get());
}

void Bundle::add(std::string_view name, UniqueFd file) { files_[plain_member_name(name)] = std::move(file); }

UniqueFd Bundle::take(std::string_view name) {
  auto node = files_.extract(plain_member_name(name));
  return node ? std::move(node.mapped()) : UniqueFd();
}

}  // namespace sonde
