#include <unistd.h>

#include <chrono>

#include <gmock/gmock.h>

#include "embedded/observer_bpf.h"
#include "embedded/refused_bpf.h"
#include "kernel/argument_copier.h"
#include "support/abilities.h"
#include "support/fake_kernel.h"

namespace sonde::kernel {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::SizeIs;

class BpfLoading : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!testing::may_use_bpf()) GTEST_SKIP() << "this needs BPF";
  }

  std::unique_ptr<Kernel> kernel_ = make_real_kernel();
  Output said_;
  Notes notes_{said_};
};

TEST_F(BpfLoading, ARelocatedProgramRunsAtSamplesWithItsConstantsAndMapSizes) {
  if (::access("/sys/kernel/btf/vmlinux", R_OK) != 0) GTEST_SKIP() << "this needs the kernel's BTF";
  const uint64_t constant = 0x1234;
  const auto object =
      kernel_->load_bpf({embedded::observer_bpf, "BTF", value_bytes(constant), {{"observations", 3}}}, notes_);
  ASSERT_TRUE(object) << object.error().summary();
  perfdata::Attr clock{.type = perfdata::event_type::software, .size = sizeof clock};
  clock.sample_period = 100'000;
  const auto event = kernel_->open_event(clock, {.tid = this_thread});
  ASSERT_TRUE(event);
  ASSERT_TRUE((*object)->attach_to_event("observe", event->get()));

  std::array<uint64_t, 3> seen{};
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (seen[1] == 0 && std::chrono::steady_clock::now() < deadline) {
    ASSERT_TRUE((*object)->look_up("observations", value_bytes(uint32_t{2}), std::as_writable_bytes(std::span(seen))));
  }
  EXPECT_NE(seen[1], 0U);
  EXPECT_THAT(seen, ElementsAre(seen[1], seen[1], constant));
}

TEST_F(BpfLoading, ARefusalPointsToTheVerifiersLog) {
  const auto object = kernel_->load_bpf({embedded::refused_bpf, "a miracle"}, notes_);
  ASSERT_FALSE(object);
  EXPECT_EQ(object.error().what, "cannot load a BPF program");
  EXPECT_THAT(object.error().remedy, AllOf(HasSubstr("a miracle"), HasSubstr("-v")));
  EXPECT_EQ(said_.text(), "");
}

TEST_F(BpfLoading, VerboseShowsTheVerifiersLogWithTheSourceLine) {
  notes_.set_verbosity(1);
  const auto object = kernel_->load_bpf({embedded::refused_bpf, "a miracle"}, notes_);
  ASSERT_FALSE(object);
  EXPECT_THAT(object.error().remedy, Not(HasSubstr("-v")));
  EXPECT_THAT(said_.text(), AllOf(HasSubstr("map_value_or_null"), HasSubstr("bpf_map_lookup_elem(&values, &key)")));
}

TEST_F(BpfLoading, WrongNamesAndSizesAreErrors) {
  const auto object = start_argument_copier(*kernel_, {.processes = std::vector{::getpid()}}, notes_);
  ASSERT_TRUE(object) << object.error().summary();
  EXPECT_FALSE((*object)->attach("sonde_nothing"));
  EXPECT_FALSE((*object)->update("sonde_nothing", value_bytes(uint64_t{1}), value_bytes(uint64_t{1})));
  EXPECT_FALSE((*object)->update("sonde_tasks", value_bytes(uint32_t{1}), value_bytes(uint64_t{1})));
  EXPECT_TRUE((*object)->update("sonde_tasks", value_bytes(uint64_t{1}), value_bytes(uint64_t{1})));
}

testing::FakeBpfState start_modelled_copier(const CopierSettings& settings) {
  testing::FakeKernel kernel({});
  Output nowhere;
  Notes notes(nowhere);
  EXPECT_TRUE(start_argument_copier(kernel, settings, notes));
  return kernel.bpf_objects.at(0);
}

TEST(ArgumentCopier, AttachesWhatEmptiesAMapBeforeWhatFillsIt) {
  const auto state = start_modelled_copier({.processes = std::vector{10, 11}});
  EXPECT_THAT(state.attached, ElementsAre("sonde_task_end", "sonde_fork", "sonde_sys_exit", "sonde_sys_enter"));
  EXPECT_THAT(state.maps.at("sonde_tasks"), SizeIs(2));
  EXPECT_FALSE(load<CopierConstants>(state.constants.data()).follows_all);
}

TEST(ArgumentCopier, WatchesNoForksWhenItFollowsAllOrNoChildren) {
  const auto of_all = start_modelled_copier({});
  EXPECT_TRUE(load<CopierConstants>(of_all.constants.data()).follows_all);
  EXPECT_THAT(of_all.attached, ElementsAre("sonde_sys_exit", "sonde_sys_enter"));
  EXPECT_EQ(start_modelled_copier({.processes = std::vector{10}, .follows_children = false}).attached, of_all.attached);
}

TEST(ArgumentCopier, SizesItsArraysForTheHighestCallAndCpu) {
  const auto state = start_modelled_copier({.copies = {{2, {}}, {call_numbers + 5, {}}}, .outputs = {{0, 7}, {63, 8}}});
  EXPECT_EQ(state.map_sizes.at("sonde_copies"), call_numbers + 6);
  EXPECT_EQ(state.map_sizes.at("sonde_outputs"), 64U);
}

}  // namespace
}  // namespace sonde::kernel
