# Cross-build the runtime for aarch64, and run the conformance suite from a bundle under QEMU
source scripts/lib/common.sh

need_packages "${BUILD_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}" g++-aarch64-linux-gnu qemu-user
build normjit_cli normjit_conformance

work=$BUILD_DIR/arm
mkdir -p "$work"

# A run on this machine leaves in its cache each op that the suite asks for.
say "finding the suite's ops"
rm -rf "$work/cache" "$work/bundle"
NORMJIT_CACHE_DIR=$work/cache "$BUILD_DIR/bin/normjit_conformance" "$@"
NORMJIT_CACHE_DIR=$work/cache "$BUILD_DIR/bin/normjit" cache list --json >"$work/kernels.json"
python3 -c 'import json, sys; print(json.dumps([each["op"] for each in json.load(sys.stdin)]))' \
  <"$work/kernels.json" >"$work/ops.json"

say "cross-building in $work/build"
cmake -S . -B "$work/build" -G Ninja --log-level=WARNING -DNORMJIT_MLIR=OFF \
  -DCMAKE_TOOLCHAIN_FILE="$PWD/cmake/Aarch64.cmake" >/dev/null
cmake --build "$work/build" --parallel "$(nproc)" --target normjit normjit_conformance

# The suite asks for `cpu`, and checks which level the runtime has chosen for it.
for level in aarch64:cortex-a72 aarch64-bf16:max; do
  target=cpu:${level%:*}
  say "running $target on QEMU's ${level#*:}"
  "$BUILD_DIR/bin/normjit" precompile "$work/ops.json" --target "$target" --output "$work/bundle"
  NORMJIT_BUNDLE_PATH=$work/bundle NORMJIT_NO_COMPILE=1 NORMJIT_CACHE_DIR='' \
    NORMJIT_TEST_EXPECTED_TARGET=$target \
    qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu "${level#*:}" \
    "$work/build/bin/normjit_conformance" "$@"
done
