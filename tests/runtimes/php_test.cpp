#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/abilities.h"
#include "support/script_stacks.h"

namespace sonde::testing {
namespace {

class Php : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!may_use_bpf()) GTEST_SKIP() << "needs the right to use BPF";
  }

  Sandbox sandbox;
};

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

TEST_F(Php, NoStackIsTornWhileTwoChainsAlternate) {
  for (const char* options : {"-g", "--pause -F 499"}) {
    record_running(sandbox, "/usr/bin/php $PROGRAMS/runtimes/alternate.php 100", options);
    const Alternation found = check_alternation(printed_stacks(sandbox), "[php]");
    EXPECT_THAT(found.impossible, IsEmpty()) << options;
    EXPECT_GT(found.at_full_depth, found.samples / 2) << options;
    EXPECT_GE(found.whole, found.samples * 0.99) << options;
  }
}

TEST_F(Php, FramesStandInTheirPlacesAmongNativeOnes) {
  record_running(sandbox, "/usr/bin/php $PROGRAMS/runtimes/shapes.php 100", "-g", 2);
  std::vector<std::string> paths, hot_lines;
  for (const PrintedStack& stack : printed_stacks(sandbox)) {
    std::string path;
    for (const PrintedFrame& frame : stack) {
      if (frame.dso == "[php]" || frame.name == "[truncated]" || frame.name == "zend_call_function" ||
          frame.name == "deflate")
        path += frame.name + ";";
      if (frame.name == "Shop\\spin") hot_lines.push_back(frame.line);
    }
    paths.push_back(path);
  }
  const std::string main = "{main} (shapes.php);Shop\\main;";
  for (const char* caller : {"Größe::__construct", "Größe::__call", "Größe::price", "Other::price", "inner_generator",
                             "sorts_in_c;usort;zend_call_function;{closure} (shapes.php:37)"})
    EXPECT_THAT(paths, Contains(main + "Shop\\" + caller + ";Shop\\spin;"));
  EXPECT_THAT(paths, Contains(main + "Shop\\Größe::packs;gzdeflate;deflate;"));
  EXPECT_THAT(paths, Contains("zend_call_function;" + main + "Fiber::start;Shop\\in_fiber;Shop\\spin;"));
  EXPECT_GT(std::ranges::count(hot_lines, "shapes.php:7"), hot_lines.size() * 0.9);
}

// Without opcache each request frees its functions, and the next puts others at the same addresses.
TEST_F(Php, WorkersOfFpmNeverGetTheNamesOfAnotherRequest) {
  for (const char* page : {"cart", "shop"}) {
    sandbox.write(fmt::format("{}.php", page), fmt::format(R"(<?php
function {0}_inner() {{ for ($i = 0; $i < 1000000; $i++); }}
function {0}_outer() {{ {0}_inner(); }}
{0}_outer();
)",
                                                           page));
  }
  sandbox.write("fpm.conf", fmt::format("error_log = {0}/log\n[pool]\nlisten = {0}/socket\n"
                                        "pm = static\npm.max_children = 2\npm.max_requests = 40\n",
                                        sandbox.path()));
  for (const char* options : {"", "-d zend_extension=opcache -d opcache.file_update_protection=0"}) {
    sandbox.must(fmt::format(R"(servers=(/usr/sbin/php-fpm*)
      ${{servers[0]}} -n -F -R -y fpm.conf {} & server=$!
      trap 'kill $server; wait' EXIT
      rm -f ready; mkfifo ready; php $PROGRAMS/runtimes/requests.php socket cart.php shop.php >ready &
      read -r _ <ready
      sonde record -g -p $server,$(pgrep -d, -P $server) -- sleep 1.5)",
                             options));
    std::map<std::string, size_t> counts;
    for (const PrintedStack& stack : printed_stacks(sandbox)) ++counts[script_part(stack, "[php]")];
    for (const auto& [path, count] : counts)
      EXPECT_FALSE(path.find("cart") != path.npos && path.find("shop") != path.npos) << path;
    const size_t cart = counts["{main} (cart.php);cart_outer;cart_inner"];
    const size_t shop = counts["{main} (shop.php);shop_outer;shop_inner"];
    EXPECT_GT(std::min(cart, shop), (cart + shop) / 4) << options;
  }
}

TEST_F(Php, AWaitHasItsFrames) {
  sandbox.write("sleeper.php", R"(<?php function naps() { usleep(10000); } echo "ready\n"; while (true) naps();)");
  record_running(sandbox, "/usr/bin/php sleeper.php", "--off-cpu", 0.5);
  EXPECT_THAT(sandbox.must("sonde export --format folded -o -"), HasSubstr(";{main} (sleeper.php);naps;usleep;"));
}

TEST_F(Php, AnUnknownVersionHasNativeFramesAndIsNamed) {
  sandbox.must("LC_ALL=C sed 's|X-Powered-By: PHP/8|X-Powered-By: PHP/4|' /usr/bin/php >php; chmod +x php");
  EXPECT_THAT(record_running(sandbox, "./php $PROGRAMS/runtimes/alternate.php 100", "-g", 0.5),
              HasSubstr("PHP has only native frames: version 4."));
  EXPECT_THAT(sandbox.must("sonde script"), AllOf(HasSubstr("execute_ex"), Not(HasSubstr("[php]"))));
}

TEST_F(Php, PausingNeedsNoPrivileges) {
  sandbox.must(R"(setpriv --bounding-set=-all --inh-caps=-all \
    sonde record --pause -- /usr/bin/php $PROGRAMS/runtimes/alternate.php 100 100)");
  EXPECT_GT(check_alternation(printed_stacks(sandbox), "[php]").at_full_depth, 5);
}

}  // namespace
}  // namespace sonde::testing
