// `version` and `check`: what this build is.
#include "command/version.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/suggest.h"
#include "base/text.h"
#include "command/command.h"

namespace sonde::features {
namespace {

// Scripts ask by these names and macros of perf's build. One is on if sonde does what it gives perf, by whatever means.
struct BuildFeature {
  std::string_view name;
  std::string_view macro;
  bool is_on;
};
constexpr BuildFeature build_features[] = {
    {"aio", "HAVE_AIO_SUPPORT", false},
    {"bpf", "HAVE_LIBBPF_SUPPORT", true},
    {"bpf_skeletons", "HAVE_BPF_SKEL", false},
    {"debuginfod", "HAVE_DEBUGINFOD_SUPPORT", true},
    {"dwarf", "HAVE_LIBDW_SUPPORT", true},
    {"dwarf_getlocations", "HAVE_LIBDW_SUPPORT", true},
    {"dwarf-unwind", "HAVE_DWARF_UNWIND_SUPPORT", true},
    {"libbfd", "HAVE_LIBBFD_SUPPORT", false},
    {"babeltrace2-ctf-writer", "HAVE_BABELTRACE2_CTF_WRITER_SUPPORT", true},
    {"libbpf-strings", "HAVE_LIBBPF_STRINGS_SUPPORT", false},
    {"libcapstone", "HAVE_LIBCAPSTONE_SUPPORT", false},
    {"libdw-dwarf-unwind", "HAVE_LIBDW_SUPPORT", true},
    {"libelf", "HAVE_LIBELF_SUPPORT", true},
    {"libLLVM", "HAVE_LIBLLVM_SUPPORT", true},
    {"libnuma", "HAVE_LIBNUMA_SUPPORT", false},
    {"libopencsd", "HAVE_CSTRACE_SUPPORT", false},
    {"libperl", "HAVE_LIBPERL_SUPPORT", false},
    {"libpfm4", "HAVE_LIBPFM", true},
    {"libpython", "HAVE_LIBPYTHON_SUPPORT", true},
    {"libslang", "HAVE_SLANG_SUPPORT", true},
    {"libtraceevent", "HAVE_LIBTRACEEVENT", true},
    {"libunwind", "HAVE_LIBUNWIND_SUPPORT", false},
    {"lzma", "HAVE_LZMA_SUPPORT", true},
    {"numa_num_possible_cpus", "HAVE_LIBNUMA_SUPPORT", false},
    {"zlib", "HAVE_ZLIB_SUPPORT", true},
    {"zstd", "HAVE_ZSTD_SUPPORT", true},
    {"rust", "HAVE_RUST_SUPPORT", false},
};

std::string describe_feature(const BuildFeature& feature) {
  return fmt::format("{:>22}: [ {:3} ]  # {}", feature.name, feature.is_on ? "on" : "OFF", feature.macro);
}

class Version : public Command {
 public:
  cli::OptionTable options() override {
    return {{0, "build-options", &build_options_, "List the optional parts that are built in"}};
  }

  Result<Exit> run(std::span<const std::string>, Context& context) override {
    // Wrappers parse this line, and decide from perf's number which options they may use.
    const bool named_perf = base_name(context.command_line.front()) == "perf";
    context.out.print("{}{}\n", named_perf ? "perf version 7.2.sonde-" : "sonde version ", command::sonde_version);
    if (!build_options_) return {};
    for (const BuildFeature& feature : build_features) context.out.line(describe_feature(feature));
    return {};
  }

 private:
  bool build_options_ = false;
};

class CheckFeatures : public Command {
 public:
  cli::OptionTable options() override { return {}; }

  Result<Exit> run(std::span<const std::string> operands, Context& context) override {
    const std::string list = fmt::to_string(fmt::join(operands.subspan(std::min<size_t>(1, operands.size())), ","));
    const std::vector<std::string_view> names = split_list(list);
    if (names.empty() || operands.front().size() < 3 || !std::string_view("feature").starts_with(operands.front())) {
      return fail_usage("expected the word 'feature' and a list of names", {},
                        "for example: sonde check feature zstd,dwarf");
    }
    bool has_all = true;
    for (const std::string_view name : names) has_all &= check(name, context);
    return Exit{has_all ? 0 : 1};
  }

 private:
  static bool check(std::string_view name, Context& context) {
    std::vector<std::string> known;
    for (const BuildFeature& feature : build_features) {
      known.emplace_back(feature.name);
      if (!equals_ignoring_case(name, feature.name) && !equals_ignoring_case(name, feature.macro)) continue;
      if (context.notes.verbosity() >= 0) context.out.line(describe_feature(feature));
      return feature.is_on;
    }
    context.notes.warn({fmt::format("unknown feature '{}'", printable(name)),
                        {},
                        did_you_mean(name, known, "'sonde version --build-options' lists them")});
    return false;
  }
};

}  // namespace

extern const CommandInfo check_command{"check", "feature NAME[,NAME...]", "Succeed only if these parts are built in",
                                       make_command<CheckFeatures>};
extern const CommandInfo version_command{"version", "", "Print the version", make_command<Version>};

}  // namespace sonde::features
