# One suite for every target. Each target's own folder adds the runs on its device or its double.
normjit_test_program(normjit_conformance SOURCES *.cpp LIBRARIES normjit_test_support)

normjit_test(conformance_cpu NEEDS NORMJIT_MLIR
  COMMAND normjit_conformance ENVIRONMENT NORMJIT_TEST_TARGET=cpu)
