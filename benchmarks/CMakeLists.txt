# Each folder with a CMakeLists.txt is a benchmark. docs/performance.md says how to run them.
normjit_add_folders(*)
