# Every library that sonde uses, as a target named dep::NAME. scripts/packages.txt lists their Debian packages.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

# sonde_dependency(NAME [STATIC] MODULES pkg-config-module...)
# STATIC takes a static library where there is one, as each shared one adds a few tenths of a millisecond to a start.
function(sonde_dependency name)
  cmake_parse_arguments(ARG "STATIC" "" "MODULES" ${ARGN})
  pkg_check_modules(${name} QUIET REQUIRED ${ARG_MODULES})
  add_library(dep::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(dep::${name} INTERFACE ${${name}_INCLUDE_DIRS})
  set(flags "")
  foreach(library IN LISTS ${name}_LINK_LIBRARIES)
    string(REGEX REPLACE "\\.so$" ".a" archive ${library})
    if(library MATCHES "(^|/lib)(atomic|dl|m|pthread|rt)(\\.a|\\.so)?$")
      set(library -l${CMAKE_MATCH_2}) # The toolchain's own, which must match its C library.
    elseif(ARG_STATIC AND SONDE_STATIC AND EXISTS ${archive})
      set(library ${archive})
    endif()
    string(APPEND flags " ${library}")
  endforeach()
  target_link_libraries(dep::${name} INTERFACE "-Wl,--as-needed -Wl,--start-group${flags} -Wl,--end-group")
endfunction()

sonde_dependency(abseil STATIC MODULES absl_flat_hash_map absl_btree absl_strings)

# Loading libstdc++ would take a quarter of a short command's time. A shared abseil or fmt would bring it in.
get_target_property(abseil_libraries dep::abseil INTERFACE_LINK_LIBRARIES)
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.a OUTPUT_VARIABLE static_runtime)
if(SONDE_STATIC AND NOT SONDE_SANITIZE AND abseil_libraries MATCHES "libabsl_strings\\.a" AND static_runtime MATCHES "^/")
  add_link_options(-static-libstdc++ -static-libgcc)
endif()

find_package(fmt REQUIRED)
if(SONDE_STATIC AND NOT SONDE_PCH)
  # Distributions have no static fmt, and using it as headers alone would compile it anew in every batch.
  add_library(fmt_static STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt/instances.cpp)
  target_include_directories(fmt_static SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
  set(SONDE_FMT_HEADER ${CMAKE_CURRENT_LIST_DIR}/fmt/instances.h)
  add_library(dep::fmt ALIAS fmt_static)
else()
  add_library(dep::fmt ALIAS fmt::fmt)
endif()
sonde_dependency(zstd STATIC MODULES libzstd)
sonde_dependency(ncurses STATIC MODULES ncursesw)
sonde_dependency(traceevent MODULES libtraceevent)
sonde_dependency(elfutils MODULES libdw libelf)
sonde_dependency(deflate STATIC MODULES libdeflate)
sonde_dependency(lzma STATIC MODULES liblzma)
sonde_dependency(zlib MODULES zlib)
sonde_dependency(bpf STATIC MODULES libbpf)
target_link_libraries(dep::bpf INTERFACE dep::elfutils dep::zlib)
find_package(nlohmann_json REQUIRED)
add_library(dep::json ALIAS nlohmann_json::nlohmann_json)

# libiberty has no pkg-config file.
find_library(SONDE_IBERTY iberty REQUIRED)
add_library(dep::iberty INTERFACE IMPORTED GLOBAL)
target_link_libraries(dep::iberty INTERFACE ${SONDE_IBERTY})
if(SONDE_PCH) # Keeps the dev preset's command lines, and so its cache, as they were.
  target_include_directories(dep::iberty INTERFACE /usr/lib/llvm-19/include)
endif()
