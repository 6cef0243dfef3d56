# Build everything, run the tests, and name those that were skipped; arguments go to ctest
source scripts/lib/common.sh

need_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
need_python
need_cuda
need_conda_packages
need_vllm_ops
build
run_ctest "$BUILD_DIR" "$@"
