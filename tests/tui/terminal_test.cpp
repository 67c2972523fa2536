// The real program in a real terminal, which is tmux's.
#include "support/recording_fixture.h"

namespace sonde::tui {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

class Terminal : public testing::RecordingFixture {
 protected:
  void SetUp() override {
    RecordingFixture::SetUp();
    if (IsSkipped()) return;
    if (!testing::is_installed("tmux")) GTEST_SKIP() << "tmux is not installed";
    // `enter` types a command into a shell on an 80x24 terminal. `shown` waits for text, and `gone` for its absence.
    write("terminal", R"sh(
      export LC_ALL=C.UTF-8
      unset NO_COLOR
      t() { tmux -S socket -f /dev/null -u "$@"; }
      trap 't kill-server || :; kill $(jobs -p) 2>/dev/null || :' EXIT
      t new-session -d -x 80 -y 24 env PS1='$ ' TERM=tmux-256color bash --norc --noediting -i
      keys() { t send-keys "$@"; }
      enter() { keys -l -- "$1"; keys Enter; }
      screen() { t capture-pane -p "$@"; }
      eventually() { for _ in {1..1200}; do "$@" && return; sleep 0.05; done; { echo "never: $*"; screen; } >&2; exit 1; }
      has() { grep -qE -- "$1" <<<"$(screen)"; }
      lacks() { ! has "$1"; }
      shown() { eventually has "$1"; }
      gone() { eventually lacks "$1"; }
      is_restored() { [ "$(t display -p '#{alternate_on}#{cursor_flag}#{keypad_cursor_flag}')" = 010 ]; }
      cp "$PROGRAMS/hot_library.cpp" .
      c++ -O1 -g -shared -fPIC -DLIBRARY hot_library.cpp -o libhot.so
      c++ -O1 -g hot_library.cpp -L. -lhot -Wl,-rpath,"$PWD" -o hot
    )sh");
  }

  std::string drive(std::string_view script) const { return succeed(fmt::format(". ./terminal\n{}", script)); }

  static auto shows_the_hot_loop() {
    return AllOf(HasSubstr("engine::Mixer::stir(int)"), HasSubstr("for (int round = 0; round < rounds;"),
                 ContainsRegex("[0-9]%[^\n]*│[^\n]*(mul|xor|eor|shr|mov|add|cmp)"), HasSubstr("┌─▶"),
                 HasSubstr("└──↑"));
  }
};

TEST_F(Terminal, TopAnnotatesTheHotLoopOfASharedLibrary) {
  EXPECT_THAT(drive(R"sh(
    ./hot 100000 &
    enter "sonde top -e cpu-clock:u -d 0.2 -p $!; echo status \$?"
    shown '[0-9]% +libhot.so +\[.\] engine::Mixer::stir\(int\)'
    keys a; shown 'Source and instructions'; shown '[0-9]{2} samples in the function'
    counted=$(screen | grep -oE '[0-9]+ samples in the'); gone " $counted"
    screen
    keys q f; shown frozen
    keys f; kill $!; shown 'ended'; has 'Mixer::stir'
    keys q; shown 'status 0'
  )sh"),
              shows_the_hot_loop());
}

TEST_F(Terminal, ReportAnnotatesTheHotLoopOfASharedLibrary) {
  EXPECT_THAT(drive(R"sh(
    record -g ./hot 300
    enter 'sonde report --no-children; echo status $?'
    shown 'hot +libhot.so +\[.\] engine::Mixer::stir\(int\)'
    keys a; shown 'Source and instructions'; shown 'next hot'
    screen
    keys '>' '>'; shown 'value >> 7'
    keys s; gone 'value >> 7'
    keys s q x; shown 'from main'
    keys Up a; shown ' main · '
    keys / stir@ Enter; shown 'call.*stir|bl.*stir'
    keys Q; shown 'status 0'
  )sh"),
              shows_the_hot_loop());
}

TEST_F(Terminal, AnnotateOpensOnItsFunctionAndKeepsItsWarnings) {
  EXPECT_THAT(drive(R"sh(
    record ./hot 300
    enter 'sonde annotate stir; echo status $?'
    shown 'next hot'; screen
    keys q; shown 'status 0'
    enter 'clear; sonde annotate --tui --asm-raw -M intel; echo status $?'
    shown 'Shared Object'; keys a; shown '  [0-9a-f]{2} [0-9a-f]{2} '
    keys Q; shown 'status 0'
    rm hot_library.cpp
    enter 'clear; sonde annotate -s stir'
    shown '2 notes: press l'; keys l; shown 'Notes and warnings'
    keys Q q q; eventually is_restored; shown 'warning: .*hot_library.cpp'
  )sh"),
              shows_the_hot_loop());
}

TEST_F(Terminal, FollowsCallsAndReturns) {
  drive(R"sh(
    echo '#include "burn.h"
      REAL void inner(void) { BURN(1); }
      int main(void) { BURN(150); inner(); return 0; }' >calls.c
    cc -O1 -g -I"$PROGRAMS" calls.c -o calls
    record ./calls
    enter 'sonde annotate main'
    shown 'next hot'
    keys s / inner Enter Enter; shown 'annotate · inner'
    keys Left; shown 'annotate · main'
    keys H t; shown Period
    keys t; shown Samples
  )sh");
}

TEST_F(Terminal, ShowsARangeOfTime) {
  drive(R"sh(
    echo '#include "burn.h"
      REAL void dawn(void) { BURN(150); }
      REAL void dusk(void) { BURN(150); }
      int main(void) { dawn(); dusk(); return 0; }' >day.c
    cc -O1 -g -I"$PROGRAMS" day.c -o day
    record ./day
    enter 'sonde report'
    shown dawn; has dusk
    keys T; enter 90%-100%; gone dawn; shown 'time 90%-100%'; has dusk
    keys a; shown 'report · dusk'; keys q
    keys T C-u; enter soon; shown soon.*time\|time.*soon
    keys Escape; shown 'time 90%-100%'
    keys T C-u Enter; shown dawn
  )sh");
}

TEST_F(Terminal, IsRestoredOnEveryWayOut) {
  drive(R"sh(
    record ./hot 100
    modes() { stty -g -F "$(t display -p '#{pane_tty}')"; }
    # bash itself puts the modes back after a signal, so a script that runs the browser looks at them.
    echo 'ulimit -c 0; trap : INT; sh -c "echo \$\$ >pid; exec $1"; status=$?; stty -g >after; echo "status $status"' >run
    shown '^\$'; before=$(modes)
    ends_with() { shown "status $1"; eventually is_restored; [ "$(<after)" = "$before" ]; }
    start() { enter "clear; bash run '${1:-sonde report}'"; shown "${2:-quit}"; }
    start; keys q; ends_with 0
    start; keys C-c; ends_with 130
    start; kill -TERM "$(<pid)"; ends_with 143
    start; kill -HUP "$(<pid)"; ends_with 129
    start 'sonde report -i missing' 'missing'; ends_with 1
    ./hot 100000 &
    start "sonde top -e cpu-clock:u -p $!"; keys C-c; ends_with 130
    start "sonde top --stdio -e cpu-clock:u -p $!" PerfTop; keys q; ends_with 0
    kill $!

    enter 'clear; sonde report'; shown quit
    keys C-z; shown Stopped; eventually is_restored
    enter fg; shown 'Shared Object'
    keys '?'; shown 'Annotate the function'
  )sh");
}

TEST_F(Terminal, SuitsItsSizeCharactersAndColours) {
  drive(R"sh(
    record -g ./hot 100
    is_coloured() { grep -qE $'\e\\[[0-9;]*[34][0-8][;m]' <<<"$(screen -e | sed 's/\x1b\[[34]9m//g')"; }
    enter 'sonde report'; shown quit; shown '▸'; is_coloured
    t resize-window -x 130 -y 40
    foot_is_at() { screen | sed -n "$1p" | grep -q quit; }
    eventually foot_is_at 40; has '^ sonde report.{100,}perf.data'
    t resize-window -x 5 -y 2; keys E g Down q
    t resize-window -x 80 -y 24; eventually foot_is_at 24
    keys q; eventually is_restored

    enter 'clear; NO_COLOR=1 LC_ALL=C sonde report'; shown quit; keys E; shown '`-'
    if is_coloured || screen | LC_ALL=C grep -q '[^ -~]'; then screen -e >&2; exit 1; fi
    keys q; eventually is_restored
    t resize-window -x 80 -y 50
    enter 'clear; TERM=dumb sonde --no-pager report --tui -g none --percent-limit 20'
    shown 'printing text instead'; shown '^# Children'
    enter 'clear; sonde --no-pager report --stdio -g none --no-children'; shown '^# Overhead'
  )sh");
}

}  // namespace
}  // namespace sonde::tui
