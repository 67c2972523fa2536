#include "base/archives/tar_writer.h"

#include <sys/stat.h>

#include <cerrno>
#include <ctime>

#include "base/archives/libarchive.h"
#include "base/file.h"
#include "base/text.h"

namespace sonde {
namespace {

// Null for none.
const char* compression_for(std::string_view name) {
  const std::string ending = lower_case(name.substr(name.rfind('.') + 1));
  if (ending == "tar") return nullptr;
  if (ending == "gz" || ending == "tgz") return "gzip";
  if (ending == "bz2") return "bzip2";
  return ending == "xz" ? "xz" : "zstd";
}

}  // namespace

struct TarWriter::Header {
  const std::string& member;
  uint64_t size = 0;
  time_t modified = std::time(nullptr);
  const char* link_target = nullptr;
};

TarWriter::TarWriter(const Libarchive& library, std::string name)
    : library_(&library), name_(std::move(name)), stream_(library.write_new(), library.write_free) {}

Result<TarWriter> TarWriter::open(int fd, std::string name) {
  const Libarchive& library = *SONDE_TRY(Libarchive::load());
  const char* compression = compression_for(name);
  TarWriter writer(library, std::move(name));
  archive* stream = writer.stream_.get();
  // GNU's format takes a name as bytes, whatever the locale.
  SONDE_TRY(writer.check(library.write_set_format_gnutar(stream)));
  if (compression) SONDE_TRY(writer.check(library.write_add_filter_by_name(stream, compression)));
  library.write_set_bytes_in_last_block(stream, 1);  // In a pipe it would pad the compressed stream.
  SONDE_TRY(writer.check(library.write_open_fd(stream, fd)));
  return writer;
}

Result<> TarWriter::add_file(const std::string& member, const std::string& path) {
  const UniqueFd file = SONDE_TRY(open_regular_file(path));
  struct stat status{};
  if (::fstat(file.get(), &status) != 0) return fail_errno("cannot read " + path, errno);
  if (status.st_size == 0) return add_bytes(member, as_bytes(SONDE_TRY(read_file(path))));  // As in procfs.
  SONDE_TRY(begin({member, static_cast<uint64_t>(status.st_size), status.st_mtime}));
  Bytes buffer(1 << 20);
  for (uint64_t left = status.st_size; left > 0;) {
    const auto size = read_fully(file.get(), std::span(buffer).first(std::min(left, buffer.size())));
    if (!size) return fail_errno("cannot read " + path, size.error());
    if (*size == 0) return fail("cannot read " + path, "it became shorter while it was being packed");
    SONDE_TRY(write(ByteSpan(buffer).first(*size)));
    left -= *size;
  }
  return {};
}

Result<> TarWriter::add_bytes(const std::string& member, ByteSpan bytes) {
  SONDE_TRY(begin({member, bytes.size()}));
  return write(bytes);
}

Result<> TarWriter::add_link(const std::string& member, const std::string& target) {
  return begin({.member = member, .link_target = target.c_str()});
}

Result<> TarWriter::close() { return check(library_->write_close(stream_.get())); }

Result<> TarWriter::begin(const Header& header) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(library_->entry_new(), library_->entry_free);
  library_->entry_set_pathname(entry.get(), header.member.c_str());
  library_->entry_set_mode(entry.get(), header.link_target ? AE_IFLNK | 0777 : AE_IFREG | 0600);
  library_->entry_set_symlink(entry.get(), header.link_target);
  library_->entry_set_size(entry.get(), header.size);
  library_->entry_set_mtime(entry.get(), header.modified, 0);
  return check(library_->write_header(stream_.get(), entry.get()));
}

Result<> TarWriter::write(ByteSpan bytes) {
  return check(library_->write_data(stream_.get(), bytes.data(), bytes.size()));
}

Result<> TarWriter::check(int64_t status) const {
  if (status >= ARCHIVE_OK) return {};
  const int error = library_->error_number(stream_.get());
  return fail("cannot write " + name_, error > 0 ? errno_text(error) : library_->last_error(stream_.get()));
}

}  // namespace sonde
