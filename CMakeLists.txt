cmake_minimum_required(VERSION 3.25)
project(sonde VERSION 0.1.0 LANGUAGES C CXX)

option(SONDE_TESTS "Build the tests and micro-benchmarks" ON)
option(SONDE_PCH "Precompile common headers, for quick rebuilds of single files" OFF)
option(SONDE_WERROR "Make warnings errors" OFF)
option(SONDE_STATIC "Link a library statically where the system has it so, for a quicker start" ON)
set(SONDE_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

include(cmake/toolchain.cmake)
include(cmake/dependencies.cmake)
include(cmake/embed.cmake)
include(cmake/bpf.cmake)
include(cmake/folders.cmake)

# A folder may use only those before it.
set(SONDE_FOLDERS base cli perfdata kernel image store tracepoints events probe
                  stream runtimes resolve itrace capture profile text tui web command features)
# These do little for each sample, so they are optimized less, and compile sooner.
set(SONDE_COLD_FOLDERS cli events probe tui command features/archive features/buildid features/config features/daemon
                       features/doctor features/funclatency features/list features/manual features/probe features/stat)
# The largest batches are in the last folders, and a build ends sooner if it starts with them.
set(last_to_first ${SONDE_FOLDERS})
list(REVERSE last_to_first)
foreach(folder IN LISTS last_to_first)
  add_subdirectory(src/${folder})
endforeach()
sonde_check_folder_order()

add_executable(sonde src/main.cpp)
target_link_libraries(sonde PRIVATE sonde_features)

include(cmake/packaging.cmake)

if(SONDE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
