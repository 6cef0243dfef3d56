add_executable(bench_cpu main.cpp cliffs.cpp copy.cpp)
target_link_libraries(bench_cpu PRIVATE normjit_harness)
add_dependencies(bench_cpu normjit_plugins)
