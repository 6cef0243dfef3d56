# Time normjit beside other CPU libraries; `./dev bench list` names the other benchmarks
source scripts/lib/common.sh

ONEDNN_PACKAGE=onednn=3.13.4
ONEDNN_PREFIX=${ONEDNN_PREFIX:-$BUILD_DIR/onednn}
export TORCHINDUCTOR_CACHE_DIR=${TORCHINDUCTOR_CACHE_DIR:-$BUILD_DIR/inductor-cache}

list() {
  cat <<'END'
usage: ./dev bench [NAME] [ARGUMENTS]
  peers          the default: the CPU target beside oneDNN, PyTorch and ONNX Runtime (see --help)
  cpu            the CPU target beside a copy, and the cost of compiling and loading
  cache          cold and warm starts, and precompilation
  call-overhead  what a call from Python costs
  backward       LayerNorm backward from Python, beside PyTorch
  quant          add + RMSNorm into each quantized format, beside bf16 and torch.compile
  attention      QK norm, rotation and the cache write beside torch.compile
  steps          Gemma's and FLUX's chains beside torch.compile and separate launches
  patched        whole models before and after normjit.torch.patch
  cuda-code      counts from the machine code of CUDA kernels, against their budgets (see --help)
  cuda-compile   the time to compile CUDA kernels
  cuda-launch    the host's time for a CUDA launch
END
}

# Runs a program of the build, given its target's name and its arguments.
run_program() {
  need_packages "${BUILD_PACKAGES[@]}"
  build "$1" >&2
  "$BUILD_DIR/bin/$1" "${@:2}"
}

# Builds a target, then runs Python with the other arguments.
run_python() {
  need_packages "${BUILD_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}"
  need_python
  build "$1" >&2
  PYTHONPATH=$BUILD_DIR/python:benchmarks:benchmarks/python:tools "$NORMJIT_VENV/bin/python" "${@:2}"
}

# Debian's oneDNN is too old to have RMSNorm, so it comes from conda-forge.
run_peers() {
  local library=$ONEDNN_PREFIX/lib/libdnnl.so.3
  if [[ ! -f $library ]]; then
    say "installing $ONEDNN_PACKAGE into $ONEDNN_PREFIX"
    micromamba create --yes --quiet --prefix "$ONEDNN_PREFIX" --override-channels \
      --channel conda-forge "$ONEDNN_PACKAGE" >&2 || say "micromamba could not install oneDNN"
  fi
  if [[ -f $library ]]; then
    set -- --onednn "$library" "$@"
  fi
  run_python bench_peers -m peers "$@"
}

name=peers
if [[ $# -gt 0 && $1 != -* ]]; then
  name=$1
  shift
fi

case $name in
  peers) run_peers "$@" ;;
  cpu) run_program bench_cpu "$@" ;;
  cache) run_program cache_benchmark "$@" ;;
  call-overhead) run_python normjit_python benchmarks/python/call_overhead.py "$@" ;;
  backward | steps | quant | attention) run_python normjit_python "benchmarks/python/$name.py" "$@" ;;
  patched) run_python normjit_python benchmarks/models/patched.py "$@" ;;
  cuda-code)
    need_packages "${PYTHON_PACKAGES[@]}"
    need_cuda
    export NORMJIT_COMMAND=$BUILD_DIR/bin/normjit NORMJIT_PTXAS=${CUDA_HOME:-/usr/local/cuda}/bin/ptxas
    run_python normjit_cli -m machine_code "$@"
    ;;
  cuda-compile | cuda-launch)
    need_packages "${PYTHON_PACKAGES[@]}"
    need_cuda
    run_program "bench_${name/-/_}" "$@"
    ;;
  list) list ;;
  *)
    list >&2
    exit 2
    ;;
esac
