# Each NAME_fuzzer.cpp is a libFuzzer harness, and corpus/NAME holds its seeds and past findings.
# An ordinary build replays those files as a test; `./dev fuzz` builds the real fuzzers.
option(NORMJIT_FUZZ "Link the fuzz harnesses to libFuzzer, which needs Clang" OFF)

add_library(normjit_fuzz_replay OBJECT replay.cpp)
target_link_libraries(normjit_fuzz_replay PRIVATE normjit_core)
target_compile_options(normjit_fuzz_replay PRIVATE -O0)

# The code under test is in `library`. Of that, a real fuzzer builds only the folders that follow,
# since instrumented code is slow to compile.
function(normjit_fuzzer name library)
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp)
  if(NORMJIT_FUZZ)
    foreach(folder IN LISTS ARGN)
      normjit_sources(sources ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
      target_sources(${name}_fuzzer PRIVATE ${sources})
    endforeach()
    target_link_libraries(${name}_fuzzer PRIVATE normjit_core)
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    target_compile_options(${name}_fuzzer PRIVATE -O0)
    target_link_libraries(${name}_fuzzer PRIVATE normjit_fuzz_replay ${library})
    normjit_test(fuzz_corpus_${name}
      COMMAND ${name}_fuzzer ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
  endif()
endfunction()

normjit_fuzzer(artifact normjit_core)
normjit_fuzzer(op normjit_codegen compiler/ir compiler/ops)
normjit_fuzzer(model normjit_runtime runtime/model)
normjit_fuzzer(gguf normjit_runtime runtime/model)
