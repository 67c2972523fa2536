// The machines that FakeKernel models. Each runs Linux 6.12 as root until a test changes that, and has the tracepoints
// sched:sched_switch, sched:sched_waking and probe:up, and the cgroups web, web/api and db.
#pragma once
#include "support/fake_kernel.h"

namespace sonde::testing::machines {

FakeMachine skylake();             // 4 CPUs: two cores of two threads.
FakeMachine skylake_with_trace();  // And Intel PT.
FakeMachine sapphire_rapids();     // 8 CPUs in two sockets, with two memory controllers and an energy meter in each.
FakeMachine sapphire_rapids_with_ports();  // And a PCIe root port in each.
FakeMachine alder_lake();                  // cpu_core on CPUs 0-7 and cpu_atom on 8-15.
FakeMachine zen();                         // IBS that can exclude nothing.
FakeMachine zen_with_filter();             // Linux 7.2, whose IBS has swfilt and ldlat.
FakeMachine arm64();
FakeMachine arm64_with_coresight();
FakeMachine big_little();  // armv8_cortex_a55 on CPUs 0-1 and armv8_cortex_a76 on 2-3.

constexpr uint32_t msr_type = 40;
void add_smi_counters(FakeMachine& machine);
FakeMachine virtual_machine();  // No PMU.

std::vector<FakeMachine> all();

}  // namespace sonde::testing::machines
