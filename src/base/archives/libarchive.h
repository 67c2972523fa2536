// The parts of libarchive that we call. It is loaded on demand, as it brings a dozen other libraries with it.
#pragma once
#include <archive.h>
#include <archive_entry.h>
#include <dlfcn.h>

#include "base/result.h"

// NOLINTBEGIN(bugprone-macro-parentheses): it declares a member.
#define SONDE_ARCHIVE_FUNCTION(name) \
  decltype(archive_##name)* name = reinterpret_cast<decltype(archive_##name)*>(::dlsym(handle, "archive_" #name))
// NOLINTEND(bugprone-macro-parentheses)

namespace sonde {

struct Libarchive {
  static Result<const Libarchive*> load() {
    static void* const handle = ::dlopen("libarchive.so.13", RTLD_LAZY);
    if (!handle) return fail("cannot handle packed files", "libarchive could not be loaded", "install libarchive13");
    static const Libarchive library{handle};
    return &library;
  }

  std::string last_error(archive* stream) const {
    const char* text = error_string(stream);
    return text ? text : "it is damaged";
  }

  void* handle;
  decltype(archive_errno)* error_number = reinterpret_cast<decltype(archive_errno)*>(::dlsym(handle, "archive_errno"));
  SONDE_ARCHIVE_FUNCTION(entry_filetype);
  SONDE_ARCHIVE_FUNCTION(entry_free);
  SONDE_ARCHIVE_FUNCTION(entry_mtime);
  SONDE_ARCHIVE_FUNCTION(entry_new);
  SONDE_ARCHIVE_FUNCTION(entry_pathname);
  SONDE_ARCHIVE_FUNCTION(entry_set_mode);
  SONDE_ARCHIVE_FUNCTION(entry_set_mtime);
  SONDE_ARCHIVE_FUNCTION(entry_set_pathname);
  SONDE_ARCHIVE_FUNCTION(entry_set_size);
  SONDE_ARCHIVE_FUNCTION(entry_set_symlink);
  SONDE_ARCHIVE_FUNCTION(error_string);
  SONDE_ARCHIVE_FUNCTION(filter_bytes);
  SONDE_ARCHIVE_FUNCTION(filter_count);
  SONDE_ARCHIVE_FUNCTION(format);
  SONDE_ARCHIVE_FUNCTION(read_data_block);
  SONDE_ARCHIVE_FUNCTION(read_free);
  SONDE_ARCHIVE_FUNCTION(read_new);
  SONDE_ARCHIVE_FUNCTION(read_next_header);
  SONDE_ARCHIVE_FUNCTION(read_open);
  SONDE_ARCHIVE_FUNCTION(read_support_filter_bzip2);
  SONDE_ARCHIVE_FUNCTION(read_support_format_raw);
  SONDE_ARCHIVE_FUNCTION(read_support_format_tar);
  SONDE_ARCHIVE_FUNCTION(write_add_filter_by_name);
  SONDE_ARCHIVE_FUNCTION(write_close);
  SONDE_ARCHIVE_FUNCTION(write_data);
  SONDE_ARCHIVE_FUNCTION(write_free);
  SONDE_ARCHIVE_FUNCTION(write_header);
  SONDE_ARCHIVE_FUNCTION(write_new);
  SONDE_ARCHIVE_FUNCTION(write_open_fd);
  SONDE_ARCHIVE_FUNCTION(write_set_bytes_in_last_block);
  SONDE_ARCHIVE_FUNCTION(write_set_format_gnutar);
};

}  // namespace sonde

#undef SONDE_ARCHIVE_FUNCTION
