# What needs no device and no toolchain: descriptions, the row program, and the reference.
normjit_test_program(core_tests SOURCES *.cpp LIBRARIES normjit_test_support normjit_codegen)
normjit_test(core COMMAND core_tests)
