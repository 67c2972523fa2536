find_package(benchmark REQUIRED)
add_executable(micro micro.cpp)
target_link_libraries(micro PRIVATE test_support benchmark::benchmark_main)
