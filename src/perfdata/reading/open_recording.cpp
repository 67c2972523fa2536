#include "perfdata/reading/open_recording.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include <fmt/format.h>

#include "perfdata/file_header.h"
#include "perfdata/reading/archive_layout.h"

namespace sonde::perfdata {
namespace {

struct OpenFile {
  std::string name;
  UniqueFd fd;
  struct stat status{};
};

Result<OpenFile> open_named(const std::string& path) {
  OpenFile file{path == "-" ? "standard input" : path};
  if (path == "-" && ::isatty(STDIN_FILENO)) {
    return fail("cannot read standard input", "it is a terminal", "pipe a recording in, or name one with -i FILE");
  }
  file.fd.reset(path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                            : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (file.fd && ::fstat(file.fd.get(), &file.status) == 0) return file;
  const int error = errno;
  if (error == ENOENT && path == "perf.data") {
    return fail("there is no perf.data here; make one with 'sonde record COMMAND', or name another with -i FILE");
  }
  return fail_errno("cannot open " + file.name, error,
                    error == EACCES ? "a recording is private to the user who made it: run as that user" : "");
}

// A recording in file mode needs seeking, so one that comes through a pipe is copied first.
Result<> copy_to_temporary_file(Input& input, OpenFile& file) {
  file.fd = SONDE_TRY(make_temporary_file());
  for (ByteSpan bytes; !(bytes = SONDE_TRY(input.peek(1))).empty(); input.advance(bytes.size())) {
    if (const auto written = write_fully(file.fd.get(), bytes); !written) {
      return fail_errno("cannot copy " + file.name, written.error(), "set TMPDIR to a directory with more room");
    }
  }
  file.status.st_size = input.offset();
  return {};
}

// The files data.0, data.1 and so on, which `record --threads` writes beside the one with the header.
Result<> add_thread_files(const std::string& header_path, OpenedRecording& recording) {
  const Bundle* bundle = recording.metadata.bundle.get();
  for (size_t number = 0;; ++number) {
    const std::string name = fmt::format("{}.{}", header_path, number);
    const std::string path = bundle ? bundle->path_of(name) : name;
    std::error_code error;
    const uint64_t size = std::filesystem::file_size(path, error);
    if (error && number > 0) return {};
    if (error) return fail_errno("cannot open " + name, error.value());
    UniqueFd fd = SONDE_TRY(open_regular_file(path));
    RecordSource& source = recording.sources.emplace_back(RecordSource{name});
    ::fstat(fd.get(), &source.status);
    source.input = file_input(file_storage(std::move(fd), name), 0, size);
    recording.metadata.stored_files.push_back(path);
    recording.total_bytes += size;
  }
}

Result<OpenFile> open_header_file(const std::string& path, bool force) {
  OpenFile file = SONDE_TRY(open_named(path));
  if (S_ISDIR(file.status.st_mode)) {
    if (std::error_code error; !std::filesystem::is_regular_file(path + "/data", error)) {
      return fail("cannot read " + path, "it is a directory, and not one made by 'record --threads'");
    }
    file = SONDE_TRY(open_named(path + "/data"));
  }
  const uid_t owner = file.status.st_uid;
  if (!force && path != "-" && owner != 0 && owner != ::geteuid()) {
    return fail("will not read " + path, "it belongs to another user", "use -f to read it anyway");
  }
  return file;
}

// Files that are made up as they are read, as in procfs, have no size.
bool can_be_read_again(const OpenFile& file) { return S_ISREG(file.status.st_mode) && file.status.st_size > 0; }

std::unique_ptr<Input> take_input(OpenFile& file) {
  return can_be_read_again(file) ? file_input(file_storage(std::move(file.fd), file.name), 0, file.status.st_size)
                                 : pipe_input(std::move(file.fd), file.name);
}

// Null if the input is not packed.
Result<std::shared_ptr<const Bundle>> unpack_input(Input& input, const std::string& name, Notes& notes) {
  size_t shown = 0;
  const auto next_bytes = [&]() -> Result<ByteSpan> {
    input.advance(shown);
    const ByteSpan bytes = SONDE_TRY(input.peek(1));
    shown = bytes.size();
    return bytes;
  };
  std::optional<Bundle> bundle = SONDE_TRY(Bundle::unpack(next_bytes, name, notes));
  if (!bundle) return nullptr;
  SONDE_TRY(normalize_archive(*bundle, name, notes));
  return std::make_shared<const Bundle>(*std::move(bundle));
}

}  // namespace

Result<OpenedRecording> open_recording(const std::string& path, bool force, Notes& notes) {
  OpenFile file = SONDE_TRY(open_header_file(path, force));
  OpenedRecording recording{{.path = path, .modified_time = file.status.st_mtime}};
  Metadata& metadata = recording.metadata;
  std::string header_name = file.name;
  if (path != "-" && can_be_read_again(file)) metadata.stored_files = {file.name};

  std::unique_ptr<Input> input = take_input(file);
  const ByteSpan start = SONDE_TRY(input->peek(pipe_header_size));
  if (const auto plain = read_signature(start, file.name); !plain) {
    if (!start.empty()) metadata.bundle = SONDE_TRY(unpack_input(*input, file.name, notes));
    if (!metadata.bundle) return Failure(plain.error());
    header_name = SONDE_TRY(find_archived_recording(*metadata.bundle, file.name));
    metadata.stored_files = {metadata.bundle->path_of(header_name)};
    std::string name = std::move(file.name);
    file = SONDE_TRY(open_named(metadata.stored_files.front()));
    file.name = std::move(name);
    if (file.status.st_mtime != 0) metadata.modified_time = file.status.st_mtime;
    input = take_input(file);
  }
  const bool stays = can_be_read_again(file);
  const Signature signature = SONDE_TRY(read_signature(SONDE_TRY(input->peek(pipe_header_size)), file.name));
  metadata.is_pipe = signature.is_pipe;
  metadata.features = Features(signature.order);
  if (signature.is_pipe) {
    input->advance(pipe_header_size);
    recording.sources.push_back({file.name, std::move(input), false, file.status});
    recording.total_bytes = stays ? file.status.st_size : 0;
    return recording;
  }

  if (!stays) SONDE_TRY(copy_to_temporary_file(*input, file));
  const auto storage = stays ? input->storage() : file_storage(std::move(file.fd), file.name);
  const DataRange data =
      SONDE_TRY(read_file_header({file.name, storage, static_cast<uint64_t>(file.status.st_size)}, metadata, notes));
  recording.sources.push_back({file.name, file_input(storage, data.begin, data.end), data.is_cut, file.status});
  recording.total_bytes = data.end - data.begin;
  if (metadata.features.number(Feature::directory_format) == 1) SONDE_TRY(add_thread_files(header_name, recording));
  finish_describing(metadata);
  return recording;
}

}  // namespace sonde::perfdata
