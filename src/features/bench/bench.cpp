// `bench`: small benchmarks of the kernel.
#include <fmt/format.h>

#include "base/suggest.h"
#include "base/text.h"
#include "cli/choice.h"
#include "cli/help.h"
#include "features/bench/benchmark.h"

namespace sonde::features {
namespace {

std::vector<BenchmarkInfo> all_benchmarks() {
  std::vector<BenchmarkInfo> all;
  for (const auto part :
       {sched_benchmarks(), syscall_benchmarks(), memory_benchmarks(), futex_benchmarks(), epoll_benchmarks()})
    all.insert(all.end(), part.begin(), part.end());
  return all;
}

Failure unknown_benchmark(std::string_view collection, std::string_view name) {
  constexpr std::string_view only_in_perf[] = {"numa", "internals", "breakpoint", "uprobe", "find_bit"};
  const std::string words(trim(printable(fmt::format("{} {}", collection, name))));
  const std::string remedy = "'sonde bench' lists the benchmarks";
  if (std::ranges::count(only_in_perf, collection) || std::ranges::count(only_in_perf, name))
    return fail_usage(fmt::format("perf's benchmark '{}' is not supported", words), {}, remedy);
  std::vector<std::string> known;
  for (const BenchmarkInfo& info : all_benchmarks()) known.push_back(fmt::format("{} {}", info.collection, info.name));
  return fail_usage(fmt::format("unknown benchmark '{}'", words), {}, did_you_mean(words, known, remedy));
}

class Bench : public Command {
 public:
  cli::OptionTable options() override {
    return {{'f', "format=default|simple", cli::choice<bool>(&is_simple_, {{"default", false}, {"simple", true}}),
             "With simple, the sched, syscall and mem benchmarks print only their figure"},
            {'r', "repeat=N", bench_count(&repeat_),
             "Run futex wake, wake-parallel and requeue this often; 10 by default"}};
  }

  Result<Exit> run(std::span<const std::string> words, Context& context) override {
    const std::string collection = words.empty() ? "" : words[0];
    const std::string name = collection == "all" ? "all" : words.size() > 1 ? words[1] : "";
    std::vector<BenchmarkInfo> chosen = all_benchmarks();
    std::erase_if(chosen, [&](const BenchmarkInfo& info) {
      const auto fits = [](std::string_view word, std::string_view whole) {
        return word.empty() || word == "all" || word == whole;
      };
      return !fits(collection, info.collection) || (!name.starts_with('-') && !fits(name, info.name));
    });
    if (chosen.empty()) return unknown_benchmark(collection, name);
    if (name.empty() || name.starts_with('-')) {
      context.out.line("Benchmarks, for which 'all' may stand; -h after one lists its options:");
      for (const BenchmarkInfo& info : chosen)
        cli::print_help_row(context.out, fmt::format("{} {}", info.collection, info.name), info.summary, 21);
      return {};
    }
    const auto options = words.subspan(collection == "all" ? 1 : 2);
    if (name == "all" && !options.empty()) return fail_usage("'all' takes no options", {}, "name one benchmark");
    context.kernel.raise_file_limit();
    for (const BenchmarkInfo& info : chosen) {
      SONDE_TRY(run_one(info, options, context));
      if (chosen.size() > 1) context.out.line();
    }
    return {};
  }

 private:
  Result<> run_one(const BenchmarkInfo& info, std::span<const std::string> words, Context& context) const {
    const std::unique_ptr<Benchmark> benchmark = info.make();
    bool help = false;
    const cli::OptionTable table = benchmark->options() + cli::OptionTable{{'h', "help", &help, "Show this help"}};
    const std::vector<std::string> rest = SONDE_TRY(cli::parse_options(table, words, cli::Operands::anywhere));
    if (!rest.empty()) return fail_usage(fmt::format("unexpected word '{}'", printable(rest.front())));
    if (help) {
      context.out.print("{}.\n\nUsage: sonde bench {} {} [OPTIONS]\n\nOptions:\n", info.summary, info.collection,
                        info.name);
      cli::print_options(context.out, table);
      return {};
    }
    if (!is_simple_) context.out.print("# Running '{}/{}' benchmark:\n", info.collection, info.name);
    SONDE_TRY(context.out.flush());
    return benchmark->run({context, context.out, is_simple_, repeat_});
  }

  bool is_simple_ = false;
  uint32_t repeat_ = 10;
};

}  // namespace

extern const CommandInfo bench_command{"bench", "[COLLECTION [BENCHMARK [OPTIONS]]]",
                                       "Time the scheduler, system calls, memory, futexes or epoll",
                                       make_command<Bench>, cli::Operands::end_the_options};

}  // namespace sonde::features
