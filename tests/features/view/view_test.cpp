// What `view` serves, and to whom. tests/suites/page drives the page itself.
#include "support/made_up_kernel.h"
#include "support/recording_fixture.h"

namespace sonde::features {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

// `serve` starts it, and sets $page to its address. `status` and `ask` make a request.
constexpr std::string_view view_client = R"sh(
  trap 'kill $(jobs -p) 2>/dev/null || :' EXIT
  serve() {
    rm -f address
    sonde view "$@" >address &
    until [ -s address ]; do kill -0 $!; sleep 0.02; done
    page=$(<address) origin=${page%/*/}
  }
  status() { curl -s --noproxy '*' -o /dev/null -w '%{http_code} ' "$@"; }
  ask() { curl -s --noproxy '*' "$page$1" -d "${2:-}"; }
)sh";

class ViewServer : public ::testing::Test, protected testing::Sandbox, protected testing::MadeUpKernel {
 protected:
  void SetUp() override {
    if (!testing::is_installed("curl")) GTEST_SKIP() << "curl is not installed";
    write("kallsyms", kallsyms());
    testing::RecordingBuilder built({testing::timer_event(perfdata::sample_field::callchain)});
    add_map(built);
    for (uint64_t time = 10; time < 20; ++time)
      add_sample(built, {.pid = 7, .tid = 7, .time = time}, {in_scan, in_main}, 1, 0);
    built.write(path("perf.data"));
  }

  std::string served(std::string_view script) const {
    return must(fmt::format("{}serve --no-open --kallsyms kallsyms\n{}", view_client, script));
  }
};

TEST_F(ViewServer, NeedsTheTokenAndItsOwnHost) {
  EXPECT_EQ(served(R"sh(status "$page"; status -H 'Host: localhost:9' "$page"; status "${page%/}")sh"), "200 200 303 ");
  EXPECT_EQ(served(R"sh(
    for path in / /profile //profile /00000000000000000000000000000000/profile; do status "$origin$path"; done
    status "${page%?/}/"; status "${page%/}0/"
    for host in example.com 127.0.0.1.example.com localhost:80@example.com ''; do status -H "Host:$host" "$page"; done
  )sh"),
            "403 403 403 403 403 403 403 403 403 403 ");
  EXPECT_EQ(
      served(R"sh(status -X PUT "$page"; status --path-as-is "$page../../etc/passwd"; status "${page}perf.data")sh"),
      "405 404 404 ");
}

TEST_F(ViewServer, ListensOnLoopbackWithANewTokenEachTime) {
  const std::string first = served(R"sh(echo "$page"; ss -Hltn "sport = :${origin##*:}" | awk '{ print $4 }')sh");
  EXPECT_THAT(first, ::testing::MatchesRegex("http://127.0.0.1:[0-9]+/[0-9a-f]{32}/\n127.0.0.1:[0-9]+\n"));
  EXPECT_THAT(served("echo $page"), Not(HasSubstr(first.substr(first.find("/\n") - 32, 32))));
  EXPECT_THAT(served(R"sh(! sonde view --no-open --port "${origin##*:}" 2>&1)sh"), HasSubstr("choose another"));
}

// Every user can read a browser's command line.
TEST_F(ViewServer, GivesTheBrowserAnAddressThatWorksOnce) {
  write("browser", "#!/bin/sh\necho \"$1\" >opening; mv opening opened\n");
  EXPECT_EQ(must(fmt::format(R"sh({}
    chmod +x browser; BROWSER=./browser serve
    until [ -e opened ]; do sleep 0.02; done
    [[ $page != "$(<opened)"* ]]
    status -L "$(<opened)"; status -L "$(<opened)")sh",
                             view_client)),
            "200 403 ");
}

TEST_F(ViewServer, RefusesFieldsThatAreOutOfRange) {
  EXPECT_EQ(served(R"sh(
    status "${page}weights" -d 'version=1&from=0&to=5'; status "${page}weights" -d 'version=2&from=0&to=5'
    for fields in from=5\&to=5 from=-1\&to=5 to=5; do status "${page}weights" -d "version=1&$fields"; done
    for fields in width=99999\&tracks=0 width=9\&tracks=1 width=9\&tracks=0,0; do
      status "${page}tracks" -d "version=1&from=0&to=5&measure=0&lit=&$fields"
    done
    status "${page}code" -d 'version=1&frames=99&measure=0&threads=0'
    head -c 5M /dev/zero | status "${page}code" --data-binary @- || :
    status "$page")sh"),
            "200 409 400 400 400 400 400 400 400 413 200 ");
}

class ViewedSource : public testing::RecordingFixture {
 protected:
  // Of each function, in a program whose debug info names that file.
  std::string code_served_from(std::string_view file) const {
    return succeed(fmt::format(R"sh({}
      printf '#include "burn.h"\nint main(void) {{\n#line 1 "%s"\nBURN(100);\n}}\n' "$PWD/{}" >claims.c
      cc -O1 -g -I"$PROGRAMS" claims.c -o claims
      record -q -g ./claims
      sonde flame -q -o - | grep -c hunter2 || :
      serve --no-open
      for frame in {{0..40}}; do
        for copy in '' '&copy=0'; do ask code "version=1&frames=$frame&measure=0&threads=0$copy"; done
      done)sh",
                               view_client, file));
  }
};

TEST_F(ViewedSource, IsOnlyCodeAndNeverInAPageThatIsShared) {
  if (!testing::is_installed("curl")) GTEST_SKIP() << "curl is not installed";
  must("echo hunter2 | tee real.c id_rsa >secrets.env; ln -s id_rsa link.c");
  EXPECT_THAT(code_served_from("real.c"), ::testing::AllOf(::testing::StartsWith("0\n"), HasSubstr("hunter2")));
  for (const std::string_view file : {"id_rsa", "secrets.env", "link.c"}) {
    EXPECT_THAT(code_served_from(file), ::testing::AllOf(HasSubstr("is not shown"), Not(HasSubstr("hunter2")))) << file;
  }
}

}  // namespace
}  // namespace sonde::features
