# Gather in gpu-stage/ what gpu-check needs on a machine with no network and no LLVM
source scripts/lib/common.sh

STAGE=gpu-stage
TARGET=${1:-cuda:sm_90}
LIMIT_MIB=64

need_packages "${BUILD_PACKAGES[@]}" git python3-dev python3-venv
need_python
need_cuda
build normjit_cli
rm -rf $STAGE
mkdir -p $STAGE/include

# The copies keep their times, so that staging again builds only what has changed.
say "copying the libraries' headers"
# Each normjit_find_headers(NAME HEADER PACKAGE) names a header, or the folder that it lies in.
git grep -hoP '^normjit_find_headers\(\K\S+ [^/ ]+' -- '*CMakeLists.txt' '*.cmake' |
  while read -r name headers; do
    folder=$(sed -n "s/^NORMJIT_${name}_INCLUDE_DIR:PATH=//p" "$BUILD_DIR/CMakeCache.txt")
    cp -RLp "$folder/$headers" $STAGE/include/
  done

# The kernels for this processor are what a rehearsal times.
say "compiling the timed kernels through MLIR"
mapfile -t ops < <(PYTHONPATH=tools "$NORMJIT_VENV/bin/python" -m gpu_check.cases)
"$BUILD_DIR/bin/normjit" precompile "${ops[@]}" --toolchain mlir --target "$TARGET,cpu" \
  --output $STAGE/bundle

say "building the programs, without LLVM"
./dev gpu-check --only build

size=$( (git ls-files -z --cached --others --exclude-standard && printf '%s\0' $STAGE) |
  du --files0-from=- --apparent-size --total --block-size=1M | tail -n 1 | cut -f 1)
say "the sources and $STAGE/ take $size MiB; copy both to the GPU machine and run ./dev gpu-check"
if ((size > LIMIT_MIB)); then
  say "that is more than the $LIMIT_MIB MiB that must be enough"
  exit 1
fi
