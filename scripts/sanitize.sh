# Run the C++ tests under ASan and UBSan (address), and the concurrent ones under TSan (thread)
#
# ./dev sanitize [address|thread] [ARGUMENTS OF CTEST]. Without arguments, it runs both.
source scripts/lib/common.sh

need_packages "${BUILD_PACKAGES[@]}" "${TEST_PACKAGES[@]}"
need_python
need_cuda

# LLVM itself is not instrumented, so its plug-in is taken from the ordinary build.
build normjit_mlir
mlir_plugin=$(find "$BUILD_DIR" -maxdepth 3 -path "$BUILD_DIR/lib*" -name libnormjit_mlir.so)

# build_with FOLDER SANITIZERS [TARGET]
build_with() {
  local flags="-O1 -g1 -fno-omit-frame-pointer -fsanitize=$2 -fno-sanitize-recover=all"
  cmake -S . -B "$1" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_C_FLAGS="$flags" -DCMAKE_CXX_FLAGS="$flags" \
    -DCMAKE_CXX_COMPILER_LAUNCHER="$(command -v ccache)" \
    -DNORMJIT_PREBUILT_MLIR="$mlir_plugin" >/dev/null
  say "building in $1"
  cmake --build "$1" --parallel "$(nproc)" --target "${3:-all}"
}

run_address() {
  build_with build-asan address,undefined
  UBSAN_OPTIONS=print_stacktrace=1 run_ctest build-asan "$@"
}

run_thread() {
  build_with build-tsan thread cache_tests
  TSAN_OPTIONS=halt_on_error=1 build-tsan/bin/cache_tests --test-suite=threads
}

case ${1:-both} in
  address) run_address "${@:2}" ;;
  thread) run_thread ;;
  both)
    run_address
    run_thread
    ;;
  *)
    say "usage: ./dev sanitize [address|thread]"
    exit 2
    ;;
esac
