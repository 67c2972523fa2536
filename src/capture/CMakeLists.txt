sonde_folder(sonde_cli sonde_events sonde_probe sonde_resolve sonde_tracepoints)

# The shim goes into other programs, so it gets none of our flags, and names no C library or version of one. Only before
# glibc 2.34 does libdl hold anything.
file(GLOB shim_sources CONFIGURE_DEPENDS heap/shim/*.c)
file(GLOB shim_headers CONFIGURE_DEPENDS heap/shim/*.h)
set(shim ${CMAKE_CURRENT_BINARY_DIR}/libsonde-heap.so)
add_custom_command(OUTPUT ${shim}
  COMMAND ${CMAKE_C_COMPILER} -std=gnu11 -D_GNU_SOURCE -O2 -Wall -Wextra $<$<BOOL:${SONDE_WERROR}>:-Werror> -fPIC -shared
          -fvisibility=hidden -fno-builtin -fno-stack-protector -U_FORTIFY_SOURCE -fasynchronous-unwind-tables
          $<$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},aarch64>:-mno-outline-atomics> -nostdlib -I${PROJECT_SOURCE_DIR}/src
          ${shim_sources} -o ${shim} -Wl,--build-id,-z,now,-z,noexecstack,--no-as-needed -l:libdl.so.2
  DEPENDS ${shim_sources} ${shim_headers} COMMAND_EXPAND_LISTS VERBATIM
  COMMENT "Compiling the heap shim")
sonde_embed(sonde_capture heap_shim ${shim})
