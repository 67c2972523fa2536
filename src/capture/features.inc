// One line for each thing that can be recorded, in the order in which records pass their stages. FEATURE(x) is the
// CaptureFeature that make_x_feature() gives. In a run that `needs_order`, a stage after `stacks` gets records in the order of
// time, with callchains. `waits` stays last, as it takes the plan's last events for its own.
FEATURE(bpf)
FEATURE(binaries)
FEATURE(unsampled_time)
FEATURE(left_out_children)
FEATURE(sample_filtering)
FEATURE(command_lines)
FEATURE(runtimes)
FEATURE(pausing)
FEATURE(stack_copying)
FEATURE(sleepers)
FEATURE(stacks)
FEATURE(jit)
FEATURE(heap)
FEATURE(waits)
