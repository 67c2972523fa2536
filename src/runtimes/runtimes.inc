// One line for each runtime. RUNTIME(x) is the RuntimeKind x_runtime, from the folder x.
RUNTIME(cpython)
RUNTIME(hotspot)
RUNTIME(v8)
RUNTIME(ruby)
RUNTIME(php)
