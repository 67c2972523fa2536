# tests/FOLDER/*.cpp becomes test_FOLDER, linked with the library of src/FOLDER and with tests/support.
find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

set(CMAKE_CXX_FLAGS_RELEASE "-O0 -DNDEBUG")

file(GLOB_RECURSE support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC sonde_features GTest::gmock rapidcheck)
if(SONDE_PCH)
  target_precompile_headers(test_support PRIVATE
    <filesystem> <absl/container/flat_hash_map.h> <fmt/format.h> <gmock/gmock.h> ${PROJECT_SOURCE_DIR}/src/base/result.h)
endif()

foreach(folder IN LISTS SONDE_FOLDERS)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT sources)
    continue()
  endif()
  add_executable(test_${folder} ${sources})
  target_link_libraries(test_${folder} PRIVATE test_support GTest::gmock_main)
  if(SONDE_PCH)
    target_precompile_headers(test_${folder} REUSE_FROM test_support)
  endif()
  add_dependencies(test_${folder} sonde)
  gtest_discover_tests(test_${folder} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 180)
endforeach()

sonde_embed_bpf(test_kernel kernel/bpf)

add_subdirectory(fuzz)

# The tests find the binary and tests/programs through these links beside them, which keeps paths out of their code.
file(CREATE_LINK ${PROJECT_BINARY_DIR}/sonde ${CMAKE_CURRENT_BINARY_DIR}/sonde SYMBOLIC)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/programs ${CMAKE_CURRENT_BINARY_DIR}/programs SYMBOLIC)
