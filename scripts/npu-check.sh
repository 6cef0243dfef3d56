# Check the Ascend target on this machine's NPU, with the installed CANN and torch_npu
source scripts/lib/common.sh

need_packages "${BUILD_PACKAGES[@]}"

# torch_npu must match CANN and PyTorch, so it is the user's to install.
python=${PYTHON:-python3}
if ! "$python" -c 'import numpy, pytest, torch_npu' 2>/dev/null; then
  echo "$python lacks numpy, pytest or torch_npu; install them, or name another in PYTHON" >&2
  python=""
fi

configure
targets=(normjit_conformance normjit_cli)
if [[ -n $python ]]; then
  cmake -B "$BUILD_DIR" -S . -DNORMJIT_PYTHON=ON "-DPython_EXECUTABLE=$(command -v "$python")" \
    --log-level=WARNING >/dev/null
  targets+=(normjit_python)
fi
cmake --build "$BUILD_DIR" --parallel "$(nproc)" --target "${targets[@]}"
normjit=$BUILD_DIR/bin/normjit

# An empty cache, so that CANN compiles every kernel.
NORMJIT_CACHE_DIR=$(mktemp -d)
export NORMJIT_CACHE_DIR
trap 'rm -rf "$NORMJIT_CACHE_DIR"' EXIT

# One kernel first: if CANN or the device is missing, this says so once.
first=$("$normjit" run --target ascend --norm rms --hidden 4096 --dtype f16 --residual)
echo "$first"

check_header() {
  local example=examples/10_ascend_kernel cann=${ASCEND_HOME_PATH:?source set_env.sh of CANN}
  "$normjit" emit $example/op.json --target ascend:910b --stage header >"$BUILD_DIR/norm.h" &&
    c++ -std=c++17 $example/main.cpp -o "$BUILD_DIR/ascend_kernel" -isystem "$cann/include" \
      -L "$cann/lib64" -Wl,-rpath,"$cann/lib64" -lascendcl -lacl_rtc &&
    "$BUILD_DIR/ascend_kernel" $example/kernel.asc "$BUILD_DIR/norm.h"
}

failed=()

say "the conformance suite"
NORMJIT_TEST_TARGET=ascend "$BUILD_DIR/bin/normjit_conformance" "$@" || failed+=(conformance)

# aclrtc does not compile for 310P.
if [[ $first == *ascend:910b* ]]; then
  say "a kernel that includes a generated header"
  check_header || failed+=(header)
fi

if [[ -n $python ]]; then
  say "torch_npu's tensors and operators"
  PYTHONPATH=$BUILD_DIR/python${PYTHONPATH:+:$PYTHONPATH} \
    "$python" -m pytest -q tests/python/npu/test_torch_npu.py || failed+=(Python)
else
  failed+=("Python (not run)")
fi

if [[ ${#failed[@]} -gt 0 ]]; then
  echo "failed: ${failed[*]}" >&2
  exit 1
fi
say "all passed"
