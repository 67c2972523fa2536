#include <fmt/format.h>
#include <gmock/gmock.h>

#include "command/manual_sheets.h"
#include "features/catalog.h"
#include "support/sandbox.h"

namespace sonde::features {
namespace {

using ::testing::HasSubstr;

TEST(Manual, EveryCommandHasAPageThatIsSoundRoff) {
  const testing::Sandbox sandbox;
  sandbox.must(R"(sonde manual --man-pages man
    for command in $(sonde --list-cmds); do [ $command = help ] || test -s man/sonde-$command.1; done)");
  if (!testing::is_installed("mandoc")) GTEST_SKIP() << "mandoc is not installed";
  EXPECT_EQ(sandbox.run("mandoc -Tlint -Wwarning man/*.1 | grep -v 'missing date'").out, "");
  EXPECT_THAT(sandbox.must("mandoc -Tascii man/sonde-record.1 | sed 's,.\\x08,,g'"), HasSubstr("-o, --output FILE"));
}

TEST(Manual, OptionNamesAreWords) {
  for (const cli::Sheet& sheet : command::make_manual(features::command_catalog()).commands) {
    for (const cli::Option& option : sheet.options)
      EXPECT_THAT(std::string(option.long_name()), ::testing::MatchesRegex("[-_A-Za-z0-9]*")) << sheet.name;
  }
}

TEST(Manual, BashCompletesCommandsOptionsAndEvents) {
  const testing::Sandbox sandbox;
  const auto offered = [&](std::string_view words) {
    return sandbox.must(fmt::format(R"(. <(sonde manual --completion bash)
      COMP_WORDS=(sonde {}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _sonde sonde; echo "${{COMPREPLY[@]}}")",
                                    words));
  };
  EXPECT_EQ(offered("--no-pager evl"), "evlist\n");
  EXPECT_EQ(offered("mem re"), "record report\n");
  EXPECT_EQ(offered("mem record --ld"), "--ldlat\n");
  EXPECT_EQ(offered("stat -e task-c"), "task-clock\n");
}

TEST(Manual, FishAndZshCompleteToo) {
  if (!testing::is_installed("fish") || !testing::is_installed("zsh")) GTEST_SKIP() << "fish or zsh is not installed";
  const testing::Sandbox sandbox;
  EXPECT_THAT(sandbox.must(R"(sonde manual --completion fish >sonde.fish
    fish -N -c 'source sonde.fish; complete -C "sonde mem record --ld"')"),
              ::testing::StartsWith("--ldlat\t"));

  // zsh completes only on a terminal.
  sandbox.write("press-tab", R"zsh(zmodload zsh/zpty
    zpty shell zsh -f
    zpty -w shell 'fpath=($PWD $fpath); autoload compinit; compinit -u -D; sonde() { echo "got $*." }'
    zpty -w shell $'sonde mem record --ld\t'
    zpty -r shell line '*got mem*.*'; echo $line)zsh");
  EXPECT_THAT(sandbox.must("sonde manual --completion zsh >_sonde; timeout 100 zsh -f press-tab"),
              HasSubstr("got mem record --ldlat"));
}

TEST(ConfigCommand, StoresSettingsThatCommandsThenUse) {
  const testing::Sandbox sandbox;
  sandbox.must("sonde config buildid.dir=$HOME/kept; cp /bin/true copy; sonde buildid-cache --add copy; test -d kept");
  EXPECT_EQ(sandbox.must("sonde config --user a.b='x y' a.b c.d"), "a.b=x y\n");
  EXPECT_EQ(sandbox.must("sonde config --user -l"), sandbox.must("perf config --user -l"));
  EXPECT_EQ(sandbox.must("PERF_CONFIG=/dev/null sonde config"), "");
  EXPECT_THAT(sandbox.run("sonde config report.childrn=true").err, HasSubstr("makes no use of it"));
  EXPECT_EQ(sandbox.run("sonde config nodot").status, 129);
}

}  // namespace
}  // namespace sonde::features
