// Copying, filling and mapping memory.
#include <sys/mman.h>
#include <unistd.h>

#include <random>

#include <fmt/format.h>

#include "base/text.h"
#include "cli/choice.h"
#include "cli/quantities.h"
#include "features/bench/benchmark.h"
#include "features/bench/crew.h"

namespace sonde::features {
namespace {

enum class MemoryJob { copy, fill, map };

struct MemoryRoutine {
  MemoryJob job;
  std::string_view name, description;
  void (*move)(char* into, const char* from, size_t size) = nullptr;
  int map_flags = 0;
};

#if defined(__x86_64__)
void copy_by_string_move(char* into, const char* from, size_t size) {
  size_t words = size / 8;
  asm volatile("rep movsq" : "+D"(into), "+S"(from), "+c"(words) : : "memory");
  std::memcpy(into, from, size % 8);
}

void fill_by_string_store(char* into, const char*, size_t size) {
  size_t words = size / 8;
  asm volatile("rep stosq" : "+D"(into), "+c"(words) : "a"(~0UL) : "memory");
  std::memset(into, -1, size % 8);
}

// In assembly, so that no compiler turns the loops into vectors or calls.
void copy_by_words(char* into, const char* from, size_t size) {
  for (; size >= 32; size -= 32, into += 32, from += 32) {
    asm volatile(".irp at,0,8,16,24\n movq \\at(%1), %%rax\n movq %%rax, \\at(%0)\n.endr"
                 :
                 : "r"(into), "r"(from)
                 : "rax", "memory");
  }
  std::memcpy(into, from, size);
}

void fill_by_words(char* into, const char*, size_t size) {
  for (; size >= 64; size -= 64, into += 64)
    asm volatile(".irp at,0,8,16,24,32,40,48,56\n movq %1, \\at(%0)\n.endr" : : "r"(into), "r"(~0UL) : "memory");
  std::memset(into, -1, size);
}
#endif

constexpr MemoryRoutine memory_routines[] = {
    {MemoryJob::copy, "default", "the C library's memcpy",
     [](char* into, const char* from, size_t size) { std::memcpy(into, from, size); }},
    {MemoryJob::fill, "default", "the C library's memset",
     [](char* into, const char*, size_t size) { std::memset(into, -1, size); }},
#if defined(__x86_64__)
    {MemoryJob::copy, "x86-64-unrolled", "a loop of 64-bit moves", copy_by_words},
    {MemoryJob::copy, "x86-64-movsq", "rep movsq", copy_by_string_move},
    {MemoryJob::fill, "x86-64-unrolled", "a loop of 64-bit stores", fill_by_words},
    {MemoryJob::fill, "x86-64-stosq", "rep stosq", fill_by_string_store},
#endif
    {MemoryJob::map, "demand", "a fault for each page"},
    {MemoryJob::map, "populate", "MAP_POPULATE", nullptr, MAP_POPULATE},
};

Result<uint64_t> parse_bench_size(std::string_view text) {
  const std::optional<uint64_t> size = parse_unsigned(text) ? parse_unsigned(text) : cli::parse_bytes(text);
  if (!size || *size > uint64_t{1} << 48) return cli::bad_value("it is not a size such as 64KB or 1GB");
  return *size;
}

class MemoryBenchmark : public Benchmark {
 public:
  explicit MemoryBenchmark(MemoryJob job) : job_(job) {}

  cli::OptionTable options() override {
    const auto set_size = [this](std::string_view text) -> Result<> {
      size_ = SONDE_TRY(parse_bench_size(text));
      size_text_ = text;
      return size_ > 0 ? Result<>() : cli::bad_value("it is nothing");
    };
    const cli::OptionTable shared = {
        {'s', "size=BYTES", cli::with_value(set_size), "The size of the memory; 1MB by default"},
        {'f', "function=NAME", &function_, "Time only this way of doing it; help lists them"},
        {'l', "nr_loops=N", bench_count(&loops_), "Go over the memory this often; once by default"},
        {'p', "page=SIZE", cli::choice<int>(&huge_page_bits_, {{"4KB", 0}, {"2MB", 21}, {"1GB", 30}}),
         "Use pages of 4KB, or reserved huge pages of 2MB or 1GB"},
        {'c', "cycles", &counts_cycles_, "Count cycles instead of time"}};
    if (job_ != MemoryJob::map) {
      return shared + cli::OptionTable{{'k', "chunk=BYTES", cli::parsed_into(&chunk_, parse_bench_size),
                                        "Handle this much in each call"}};
    }
    return shared + cli::OptionTable{{'r', "randomize=SEED", &seed_, "Touch each page at a random place"},
                                     {'t', "threads=N", bench_count(&threads_, most_bench_threads),
                                      "Map in this many threads at once, and give their mean"}};
  }

  Result<> run(const BenchRun& run) override {
    if (function_ == "help") run.out.line("Available functions:");
    bool is_known = false;
    for (const MemoryRoutine& routine : memory_routines) {
      if (routine.job != job_) continue;
      if (function_ == "help") run.out.print("\t{} ... {}\n", routine.name, routine.description);
      is_known |= function_ == "help" || function_ == "all" || function_ == routine.name;
      if (function_ == "all" || function_ == routine.name) SONDE_TRY(run_routine(routine, run));
    }
    if (!is_known)
      return fail_usage(fmt::format("unknown function '{}'", printable(function_)), {}, "-f help lists them");
    return {};
  }

 private:
  using Area = std::unique_ptr<char, std::function<void(char*)>>;

  size_t page_size() const { return huge_page_bits_ ? size_t{1} << huge_page_bits_ : ::getpagesize(); }

  Result<Area> map(int flags) const {
    const size_t length = align_up(size_, page_size());
    if (huge_page_bits_) flags |= MAP_HUGETLB | huge_page_bits_ << MAP_HUGE_SHIFT;
    void* start = ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    if (start == MAP_FAILED) {
      return fail_errno("cannot map " + size_text_, errno,
                        huge_page_bits_ ? "reserve huge pages in /sys/kernel/mm/hugepages" : "ask for less with -s");
    }
    if (!huge_page_bits_) ::madvise(start, length, MADV_NOHUGEPAGE);
    return Area(static_cast<char*>(start), [length](char* area) { ::munmap(area, length); });
  }

  // In seconds or cycles, of the calling thread.
  Result<double> cost_of(kernel::Kernel& kernel, const std::function<Result<>()>& work) const {
    if (!counts_cycles_) {
      const Stopwatch watch;
      SONDE_TRY(work());
      return watch.seconds();
    }
    perfdata::Attr attr{.type = perfdata::event_type::hardware, .size = perfdata::oldest_attr_size};
    attr.exclude_kernel = job_ != MemoryJob::map;
    const auto counter = kernel.open_event(attr, {.tid = kernel::this_thread});
    if (!counter) return fail_errno("cannot count cycles", counter.error(), "leave out -c, or see 'sonde doctor'");
    uint64_t before = 0, after = 0;
    const bool has_start = kernel.read_counter(counter->get(), {&before, 1}).has_value();
    SONDE_TRY(work());
    if (!kernel.read_counter(counter->get(), {&after, 1}) || !has_start) return fail("cannot read the count of cycles");
    return static_cast<double>(after - before);
  }

  Result<double> time_moves(const MemoryRoutine& routine, kernel::Kernel& kernel) const {
    const Area into = SONDE_TRY(map(MAP_POPULATE));
    const Area from = job_ == MemoryJob::copy ? SONDE_TRY(map(MAP_POPULATE)) : Area();
    const char* source = from ? from.get() : into.get();
    const uint64_t chunk = chunk_ ? chunk_ : size_;
    routine.move(into.get(), source, size_);  // Warms the caches.
    return cost_of(kernel, [&]() -> Result<> {
      for (uint32_t loop = 0; loop < loops_; ++loop) {
        for (uint64_t at = 0; at < size_; at += chunk)
          routine.move(into.get() + at, source + at, std::min(chunk, size_ - at));
      }
      return {};
    });
  }

  Result<double> time_own_maps(const MemoryRoutine& routine, kernel::Kernel& kernel) const {
    std::minstd_rand random(seed_);
    const size_t page = page_size();
    double cost = 0;
    for (uint32_t loop = 0; loop < loops_; ++loop) {
      Area area;  // Unmapping it is not timed.
      cost += SONDE_TRY(cost_of(kernel, [&]() -> Result<> {
        area = SONDE_TRY(map(routine.map_flags));
        volatile char* bytes = area.get();
        for (uint64_t at = 0; at < size_; at += page) bytes[at + (seed_ ? random() % page : 0)] = 1;
        return {};
      }));
    }
    return cost;
  }

  Result<double> time_maps(const MemoryRoutine& routine, kernel::Kernel& kernel) const {
    std::vector<Result<double>> costs(threads_);
    Crew crew;
    for (Result<double>& cost : costs) {
      SONDE_TRY(crew.add([&] {
        cost = time_own_maps(routine, kernel);
        return 0;
      }));
    }
    crew.begin();
    SONDE_TRY(crew.join());
    double sum = 0;
    for (const Result<double>& cost : costs) sum += SONDE_TRY(cost);
    return sum / threads_;
  }

  Result<> run_routine(const MemoryRoutine& routine, const BenchRun& run) const {
    run.out.print("# function '{}' ({})\n", routine.name, routine.description);
    if (!run.is_simple) run.out.print("# Copying {} bytes ...\n\n", size_text_);
    kernel::Kernel& kernel = run.context.kernel;
    const double cost = SONDE_TRY(job_ == MemoryJob::map ? time_maps(routine, kernel) : time_moves(routine, kernel));
    const double bytes = static_cast<double>(size_) * loops_;
    double figure = counts_cycles_ ? cost / bytes : bytes / cost;
    std::string_view unit = counts_cycles_ ? "cycles/byte" : "bytes/sec";
    for (const std::string_view larger : {"KB/sec", "MB/sec", "GB/sec"}) {
      if (counts_cycles_ || run.is_simple || figure < 1024) break;
      figure /= 1024;
      unit = larger;
    }
    run.out.line(run.is_simple ? fmt::format("{:f}", figure) : fmt::format(" {:14f} {}", figure, unit));
    return run.out.flush();
  }

  MemoryJob job_;
  uint64_t size_ = 1 << 20, chunk_ = 0;
  std::string size_text_ = "1MB", function_ = "all";
  uint32_t loops_ = 1, threads_ = 1, seed_ = 0;
  int huge_page_bits_ = 0;
  bool counts_cycles_ = false;
};

}  // namespace

std::span<const BenchmarkInfo> memory_benchmarks() {
  static constexpr BenchmarkInfo all[] = {
      {"mem", "memcpy", "Copy memory", make_benchmark<MemoryBenchmark, MemoryJob::copy>},
      {"mem", "memset", "Fill memory", make_benchmark<MemoryBenchmark, MemoryJob::fill>},
      {"mem", "mmap", "Map memory, and touch each page", make_benchmark<MemoryBenchmark, MemoryJob::map>},
  };
  return all;
}

}  // namespace sonde::features
