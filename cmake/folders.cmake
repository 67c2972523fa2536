# Each folder of src/ is one library.

# A batch's common headers are precompiled, but not for ccache or the linter, which cannot use what g++ makes of them.
if(SONDE_PCH OR (CMAKE_UNITY_BUILD AND NOT SONDE_CCACHE AND NOT SONDE_TESTS))
  if(SONDE_PCH)
    add_compile_options("SHELL:-Xclang -fno-pch-timestamp") # Or ccache would never find them again.
  endif()
  file(CONFIGURE OUTPUT pch.cpp CONTENT "")
  add_library(sonde_pch OBJECT ${PROJECT_BINARY_DIR}/pch.cpp)
  target_precompile_headers(sonde_pch PRIVATE ${SONDE_FMT_HEADER}
    <algorithm> <chrono> <filesystem> <functional> <map> <memory> <mutex> <optional> <span> <string> <thread> <variant>
    <vector> <absl/container/btree_map.h> <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h>
    <deque> <set> <fmt/format.h> ${PROJECT_SOURCE_DIR}/src/base/result.h)
  target_link_libraries(sonde_pch PRIVATE dep::fmt dep::abseil)
  set_target_properties(sonde_pch PROPERTIES UNITY_BUILD OFF)
elseif(SONDE_FMT_HEADER)
  target_compile_options(fmt_static INTERFACE "SHELL:-include ${SONDE_FMT_HEADER}")
endif()

# Half of a batch's time goes to its headers and templates, so a folder's sources make as few as keep the cores busy.
function(sonde_batch target)
  set(max_files 45)
  list(JOIN SONDE_COLD_FOLDERS "|" cold_folders)
  set(hot 0)
  set(cold 0)
  foreach(source IN LISTS ARGN)
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/src ${source})
    set(kind hot)
    if(name MATCHES "^(${cold_folders})/")
      set(kind cold)
    endif()
    math(EXPR number "${${kind}} / ${max_files}")
    math(EXPR ${kind} "${${kind}} + 1")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${kind}${number})
    if(kind STREQUAL "cold" AND NOT CMAKE_BUILD_TYPE STREQUAL Debug)
      # An option on the source itself would keep it out of its batch.
      set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir/Unity/unity_cold${number}_cxx.cxx
                                  PROPERTIES COMPILE_OPTIONS -O1)
    endif()
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
endfunction()

# sonde_folder(LIBRARY...): makes sonde_FOLDER from the current folder's sources.
function(sonde_folder)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(sonde_${folder} STATIC ${sources})
  target_include_directories(sonde_${folder} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(sonde_${folder} PUBLIC ${ARGN})
  if(TARGET sonde_pch)
    target_precompile_headers(sonde_${folder} REUSE_FROM sonde_pch)
  endif()
  sonde_batch(sonde_${folder} ${sources})
endfunction()

# Fails the build if a folder includes one that comes after it, a feature includes another, or a folder is crowded.
function(sonde_check_folder_order)
  list(JOIN SONDE_FOLDERS "," folders)
  add_custom_target(folder_order
    COMMAND ${CMAKE_COMMAND} -DFOLDERS=${folders} -DSOURCES=${PROJECT_SOURCE_DIR}/src
            -P ${PROJECT_SOURCE_DIR}/cmake/check_folder_order.cmake
    COMMENT "Checking the order of folders")
  add_dependencies(sonde_features folder_order)
endfunction()
