// The parts of libarchive that we call. It is loaded on demand, as it brings a dozen other libraries with it.
#pragma once
#include <archive.h>
#include <archive_entry.h>

#include "base/shared_library.h"

namespace sonde {

struct Libarchive : SharedLibrary {
  Libarchive() : SharedLibrary({"libarchive.so.13"}, "libarchive13") {}
  static Result<const Libarchive*> load() { return load_library<Libarchive>("cannot handle packed files"); }

  std::string last_error(archive* stream) const {
    const char* text = error_string(stream);
    return text ? text : "it is damaged";
  }

  SONDE_IMPORT(error_number, archive_errno);
  SONDE_IMPORT(entry_filetype, archive_entry_filetype);
  SONDE_IMPORT(entry_free, archive_entry_free);
  SONDE_IMPORT(entry_mtime, archive_entry_mtime);
  SONDE_IMPORT(entry_new, archive_entry_new);
  SONDE_IMPORT(entry_pathname, archive_entry_pathname);
  SONDE_IMPORT(entry_set_mode, archive_entry_set_mode);
  SONDE_IMPORT(entry_set_mtime, archive_entry_set_mtime);
  SONDE_IMPORT(entry_set_pathname, archive_entry_set_pathname);
  SONDE_IMPORT(entry_set_size, archive_entry_set_size);
  SONDE_IMPORT(entry_set_symlink, archive_entry_set_symlink);
  SONDE_IMPORT(error_string, archive_error_string);
  SONDE_IMPORT(filter_bytes, archive_filter_bytes);
  SONDE_IMPORT(filter_count, archive_filter_count);
  SONDE_IMPORT(format, archive_format);
  SONDE_IMPORT(read_data_block, archive_read_data_block);
  SONDE_IMPORT(read_free, archive_read_free);
  SONDE_IMPORT(read_new, archive_read_new);
  SONDE_IMPORT(read_next_header, archive_read_next_header);
  SONDE_IMPORT(read_open, archive_read_open);
  SONDE_IMPORT(read_support_filter_bzip2, archive_read_support_filter_bzip2);
  SONDE_IMPORT(read_support_format_raw, archive_read_support_format_raw);
  SONDE_IMPORT(read_support_format_tar, archive_read_support_format_tar);
  SONDE_IMPORT(write_add_filter_by_name, archive_write_add_filter_by_name);
  SONDE_IMPORT(write_close, archive_write_close);
  SONDE_IMPORT(write_data, archive_write_data);
  SONDE_IMPORT(write_free, archive_write_free);
  SONDE_IMPORT(write_header, archive_write_header);
  SONDE_IMPORT(write_new, archive_write_new);
  SONDE_IMPORT(write_open_fd, archive_write_open_fd);
  SONDE_IMPORT(write_set_bytes_in_last_block, archive_write_set_bytes_in_last_block);
  SONDE_IMPORT(write_set_format_gnutar, archive_write_set_format_gnutar);
};

}  // namespace sonde
