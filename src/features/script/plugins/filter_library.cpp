#include "features/script/plugins/filter_library.h"

#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <fmt/format.h>

#include "base/text.h"
#include "features/script/plugins/installed_scripts.h"
#include "image/elf/elf_tables.h"

namespace sonde::features {
namespace {

template <typename T>
T* filter_symbol(void* library, const char* name) {
  return reinterpret_cast<T*>(::dlsym(library, name));
}

bool is_filter_library(const std::string& path) {
  const auto file = image::ElfFile::open(path);
  if (!file) return false;
  const image::ElfSymbols symbols(**file, (*file)->section_of_type(SHT_DYNSYM));
  for (size_t index = 0; index < symbols.size(); ++index) {
    if (symbols[index].name.starts_with("filter_event")) return true;
  }
  return false;
}

// A bare name that is in neither folder is left to the loader's own search.
std::string find_filter_library(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  for (const std::string& path : {"./" + name, perf_exec_path() + "/dlfilters/" + name}) {
    if (::access(path.c_str(), R_OK) == 0) return path;
  }
  return name;
}

}  // namespace

void list_filter_libraries(Output& out, bool at_length) {
  out.line("List of available dlfilters:");
  for (const std::string& folder : {std::string("."), perf_exec_path() + "/dlfilters"}) {
    for (const std::string& name : names_ending_in(folder, ".so")) {
      const std::string path = fmt::format("{}/{}", folder, name);
      if (!is_filter_library(path)) continue;
      // Loading a library runs its code, and the current folder may be anybody's.
      void* library = folder == "." ? nullptr : ::dlopen(path.c_str(), RTLD_NOW);
      const char* details = nullptr;
      auto* describe = library ? filter_symbol<filter_abi::Describe>(library, "filter_description") : nullptr;
      const char* summary = describe ? describe(&details) : nullptr;
      out.print("  {:<36} {}\n", printable(name), printable(summary ? summary : ""));
      for (const std::string_view line : split_list(details && at_length ? details : "", '\n'))
        out.print("{:39}{}\n", "", printable(line));
    }
  }
}

Result<std::unique_ptr<FilterLibrary>> FilterLibrary::load(const std::string& name, std::vector<std::string> arguments,
                                                           Notes& notes) {
  void* library = ::dlopen(find_filter_library(name).c_str(), RTLD_NOW);
  if (!library) {
    return fail(fmt::format("cannot load the filter '{}'", printable(name)), printable(::dlerror()),
                "name a shared library; 'sonde script --list-dlfilters' lists those at hand");
  }
  std::fflush(stdout);  // Or a forked child could print again what it wrote as it was loaded.
  std::unique_ptr<FilterLibrary> filter(new FilterLibrary(name, std::move(arguments), notes));
  for (std::string& argument : filter->arguments_) filter->argument_pointers_.push_back(argument.data());
  filter->start_ = filter_symbol<filter_abi::Start>(library, "start");
  filter->stop_ = filter_symbol<filter_abi::Stop>(library, "stop");
  filter->judge_ = filter_symbol<filter_abi::Judge>(library, "filter_event");
  filter->judge_early_ = filter_symbol<filter_abi::Judge>(library, "filter_event_early");
  if (!filter->start_ && !filter->stop_ && !filter->judge_ && !filter->judge_early_) {
    return fail(fmt::format("cannot use '{}' as a filter", printable(name)),
                "it has none of filter_event, filter_event_early, start and stop", "in C++, declare them extern \"C\"");
  }
  if (auto* table = filter_symbol<filter_abi::Services>(library, "perf_dlfilter_fns")) *table = services();
  return filter;
}

filter_abi::Services FilterLibrary::services() {
  using filter_abi::Place;
  static constexpr auto self = [](void* context) { return static_cast<FilterLibrary*>(context); };
  return {
      .sampled_place = [](void* context) { return self(context)->sampled_place(); },
      .data_place = [](void* context) { return self(context)->data_place(); },
      .arguments =
          [](void* context, int* count) {
            if (count) *count = static_cast<int>(self(context)->argument_pointers_.size());
            return self(context)->argument_pointers_.data();
          },
      .place_of = [](void* context, uint64_t address, Place* place) { return self(context)->place_of(address, place); },
      .instruction = [](void* context, uint32_t* size) { return self(context)->instruction(size); },
      .source_line = [](void* context, uint32_t* line) { return self(context)->source_line(line); },
      .attr = [](void* context) -> void* {
        return self(context)->current_ ? &(self(context)->attr_ = self(context)->attr()) : nullptr;
      },
      .read_code = [](void* context, uint64_t address, void* into,
                      uint32_t size) { return self(context)->read_code(address, into, size); },
      .release_place = [](void*, Place*) {},  // What a place points to lasts as long as the recording.
  };
}

Result<> FilterLibrary::check(std::string_view function, int status) const {
  if (status >= 0) return {};
  return fail(fmt::format("the filter '{}' has failed", printable(name_)),
              fmt::format("its {} returned {}", function, status));
}

Result<> FilterLibrary::start(const resolve::Recording& recording, const resolve::SampleFilter& filter) {
  recording_ = &recording;
  filter_ = &filter;
  const std::string arch = recording.metadata().features.text(perfdata::Feature::arch);
  is_64_bit_ = arch.empty() || arch.find("64") != std::string::npos || arch == "s390x";
  return check("start", start_ ? start_(&data_, this) : 0);
}

Result<> FilterLibrary::stop() {
  const int status = stop_ ? stop_(data_, this) : 0;
  SONDE_TRY(check("filter_event", failure_));
  return check("stop", status);
}

bool FilterLibrary::ask(filter_abi::Judge* judge, const HookedSample& hooked) {
  if (!judge || has_failed()) return !has_failed();
  const perfdata::Sample& sample = hooked.sample;
  const perfdata::Event& event = recording_->metadata().events[hooked.event];
  const filter_abi::Sample shared{.size = sizeof(filter_abi::Sample),
                                  .instruction_latency = sample.weight2,
                                  .stage_cycles = sample.weight3,
                                  .ip = sample.ip,
                                  .pid = sample.pid,
                                  .tid = sample.tid,
                                  .time = sample.time,
                                  .addr = sample.addr,
                                  .id = id_or_none(sample, event.attr),
                                  .stream_id = stream_id_or_none(sample, event.attr),
                                  .period = sample.period,
                                  .weight = sample.weight,
                                  .transaction = sample.transaction,
                                  .cpu = static_cast<int32_t>(sample.cpu),
                                  .data_src = data_source_or_none(sample, event.attr),
                                  .phys_addr = sample.phys_addr,
                                  .data_page_size = sample.data_page_size,
                                  .code_page_size = sample.code_page_size,
                                  .cgroup = sample.cgroup,
                                  .cpu_mode = static_cast<uint8_t>(sample.cpu_mode()),
                                  .has_nameable_addr = samples_faulting_address(event.attr),
                                  .misc = sample.misc,
                                  .raw_size = static_cast<uint32_t>(sample.raw.size()),
                                  .raw = sample.raw.data(),
                                  .branch_count = sample.branches.size(),
                                  .branches = sample.branches.bytes().data(),
                                  .chain_length = sample.callchain.size(),
                                  .chain = sample.callchain.bytes().data(),
                                  .event = event.name.c_str(),
                                  .vcpu = -1};
  current_ = &hooked;
  const int verdict = judge(data_, &shared, this);
  current_ = nullptr;
  failure_ = std::min(verdict, 0);
  return verdict == 0;
}

filter_abi::Place FilterLibrary::describe(resolve::FrameId frame) const {
  const resolve::FrameKey& key = recording_->frames()[frame];
  filter_abi::Place place{.size = sizeof(filter_abi::Place), .offset = raw(key.offset)};
  place.is_kernel = key.mode == perfdata::CpuMode::kernel;
  if (!key.dso) return place;
  const ByteSpan build_id = key.dso->identity().build_id.bytes();
  place.dso = key.dso->path().c_str();
  place.is_64_bit = is_64_bit_;
  place.build_id = build_id.data();
  place.build_id_size = build_id.size();
  if (const resolve::Function* function = named_function(recording_->frames(), frame)) {
    place.symbol = function->name().c_str();
    place.symbol_start = raw(function->identity().offset);
    place.symbol_end = place.symbol_start + function->identity().size;
    place.symbol_offset = place.offset - place.symbol_start;
    place.binding = elf_binding(*function);
  }
  return place;
}

const filter_abi::Place* FilterLibrary::sampled_place() {
  if (!current_) return nullptr;
  const resolve::Thread& thread = current_->resolver.thread();
  sampled_ = describe(sampled_frame());
  sampled_.comm = thread.name->c_str();
  sampled_.is_filtered = (filter_->selects_threads() && !filter_->accepts(thread)) ||
                         (filter_->selects_frames() && !filter_->accepts(sampled_frame(), recording_->frames()));
  return &sampled_;
}

const filter_abi::Place* FilterLibrary::data_place() {
  if (!current_ || !samples_faulting_address(attr())) return nullptr;
  data_place_ = describe(current_->resolver.frame_in_any_mode(RuntimeAddress{current_->sample.addr}));
  return &data_place_;
}

int32_t FilterLibrary::place_of(uint64_t address, filter_abi::Place* place) const {
  if (!current_ || !place) return -1;
  filter_abi::Place whole = describe(current_->resolver.frame_in_any_mode(RuntimeAddress{address}));
  whole.size = place->size;
  std::memcpy(place, &whole, std::min<size_t>(place->size, sizeof whole));
  return 0;
}

const void* FilterLibrary::instruction(uint32_t* size) {
  if (!size) return nullptr;
  instruction_ = current_ ? instructions_.read(recording_->frames()[sampled_frame()]) : Bytes();
  *size = instruction_.size();
  return instruction_.empty() ? nullptr : instruction_.data();
}

const char* FilterLibrary::source_line(uint32_t* line) {
  if (!current_ || !line) return nullptr;
  const resolve::Site& site = recording_->frames().sites(sampled_frame()).front();
  *line = site.line;
  return site.file.empty() ? nullptr : source_files_.emplace(site.file).first->c_str();
}

int32_t FilterLibrary::read_code(uint64_t address, void* into, uint32_t size) const {
  if (!current_ || !into) return -1;
  const auto code = code_at(recording_->frames()[current_->resolver.frame_in_any_mode(RuntimeAddress{address})], size);
  if (!code) return -1;
  const size_t count = std::min<size_t>(code->bytes.size(), size);
  std::memcpy(into, code->bytes.data(), count);
  return static_cast<int32_t>(count);
}

}  // namespace sonde::features
