#include "capture/jit/jit_injecting_stage.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <ctime>
#include <filesystem>

#include <fmt/format.h>

#include "base/byte_writer.h"
#include "base/file.h"
#include "image/jit/jit_elf.h"

namespace sonde::capture {
namespace {

struct WrittenFunction {
  std::string path;
  BuildId build_id;
  uint64_t code_offset = 0;
  uint64_t mapped_size = 0;
};

Result<WrittenFunction> write_function_file(const image::JitDump& dump, const image::JitFunction& function,
                                            std::string path) {
  const std::string what = fmt::format("cannot write '{}'", path);
  const BuildId id = BuildId::random();
  const image::JitElf elf = image::make_jit_elf(dump, function, id);

  // Dumps often lie in /tmp, where another user may have put a link under this name.
  ::unlink(path.c_str());
  const UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file) return fail_errno(what, errno, "the files go beside the jitdump, so that directory must be writable");
  if (const auto written = write_fully(file.get(), elf.bytes); !written) return fail_errno(what, written.error());
  return WrittenFunction{std::move(path), id, raw(elf.code_offset), elf.mapped_size};
}

bool is_anonymous_memory(std::string_view path) {
  return path.starts_with("//anon") || path.starts_with("[anon") || path.starts_with("/memfd:");
}

}  // namespace

Result<> JitInjectingStage::write(const stream::Chunk& chunk) {
  Bytes out;
  ByteWriter writer(out);
  for (ByteSpan rest = *chunk; const auto record = perfdata::first_record(rest);) {
    rest = rest.subspan(record->size());
    const uint64_t time = events_.time_of(*record);
    while (!waiting_maps_.empty() && waiting_maps_.begin()->first <= time) {
      writer.append(waiting_maps_.extract(waiting_maps_.begin()).mapped());
    }
    if (const auto note = perfdata::decode_runtime_note(*record)) runtimes_[note->pid] = *note;
    const bool is_mapping =
        record->type() == perfdata::RecordType::mmap || record->type() == perfdata::RecordType::mmap2;
    if (!is_mapping || SONDE_TRY(take_mapping(*record, time))) writer.append(record->bytes());
  }
  return next_.write(std::make_shared<const Bytes>(std::move(out)));
}

// Returns whether the record stays in the stream.
Result<bool> JitInjectingStage::take_mapping(perfdata::Record record, uint64_t time) {
  const auto decoded = perfdata::decode_side_band(record, events_.layout(0));
  if (!decoded) return true;
  const auto& mmap = std::get<perfdata::MmapRecord>(*decoded);
  // As a runtime's code area grows, the kernel reports all of it anew, which would cover the functions in it.
  if (!mmap.is_data && is_anonymous_memory(mmap.path)) return !converted_processes_.contains(mmap.pid);
  if (!image::is_jit_dump_path(mmap.path) || !seen_dumps_.emplace(mmap.pid, mmap.path).second) return true;

  const auto dump = open_dump_(mmap, runtimes_[mmap.pid]);
  if (!dump) {
    notes_.warn(dump.error());
  } else if ((*dump)->has_cpu_timestamps() || (*dump)->byte_order() != ByteOrder::native) {
    notes_.warn({fmt::format("'{}' is left out", mmap.path), "it has the CPU's timestamps, or another byte order"});
  } else {
    SONDE_TRY(convert(**dump, mmap, time));
    converted_processes_.insert(mmap.pid);
  }
  return true;
}

Result<> JitInjectingStage::convert(const image::JitDump& dump, const perfdata::MmapRecord& announcement,
                                    uint64_t announced) {
  std::error_code unused;
  const std::string folder = std::filesystem::absolute(dump.path(), unused).parent_path();
  const int32_t pid = announcement.pid;
  std::vector<WrittenFunction> files;
  for (const image::JitFunction& function : dump.functions()) {
    files.push_back(
        SONDE_TRY(write_function_file(dump, function, fmt::format("{}/jitted-{}-{}.so", folder, pid, files.size()))));
  }
  files_written_ += files.size();

  // Without `-k mono` the clocks differ, but a runtime writes its first record just after it announces the file.
  const perfdata::Attr& attr = events_[0].attr;
  const bool shares_clock = attr.use_clockid && attr.clockid == CLOCK_MONOTONIC;
  if (!shares_clock)
    notes_.note("the times of generated code are estimated; record with -k mono or --jit for exact ones");
  const uint64_t shift = shares_clock || announced == 0 ? 0 : announced - dump.first_time();
  const auto add_mapping = [&](perfdata::MmapRecord mmap, uint64_t dump_time) {
    const uint64_t time = std::max(dump_time + shift, announced);
    mmap.pid = mmap.tid = pid;
    mmap.protection = PROT_READ | PROT_EXEC;
    mmap.flags = MAP_PRIVATE;
    if (mmap.length == 0) return;
    perfdata::encode_side_band(mmap, {.pid = pid, .tid = pid, .time = time, .cpu = 0}, events_.layout(0),
                               waiting_maps_.emplace(time, Bytes())->second);
  };
  const std::optional<image::JitCut>& cut = dump.cut();
  for (const image::JitPlacement& placement : dump.placements()) {
    const WrittenFunction& file = files[placement.function];
    const uint64_t start = raw(placement.start);
    add_mapping({.start = start,
                 .length = file.mapped_size,
                 .file_offset = file.code_offset,
                 .path = file.path,
                 .build_id = file.build_id},
                placement.time);
    if (cut && placement.start < cut->end && cut->start < placement.start + file.mapped_size) {
      add_mapping({.start = start, .length = file.mapped_size, .file_offset = start, .path = "//anon"},
                  std::max(cut->time, placement.time));
    }
  }
  return {};
}

}  // namespace sonde::capture
