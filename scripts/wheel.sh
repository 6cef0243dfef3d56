# Build the wheel into dist/, then try it and `pip install git+file://...` in new environments
source scripts/lib/common.sh

need_packages "${BUILD_PACKAGES[@]}" "${PYTHON_PACKAGES[@]}" pkg-config
need_python
need_python requirements-wheel.txt

POLICY=manylinux_2_34_$(uname -m)
OLDEST_PYTHON=$(sed -n 's/^requires-python = ">=\(.*\)"/\1/p' pyproject.toml)
python=$NORMJIT_VENV/bin/python
checks=$PWD/tests/install
commit=$(git rev-parse HEAD)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# These builds compile as ./build does, so ccache gives them its work. It knows a compiler by its
# name, and Python's builds would call it g++.
share_ccache_between_folders
export CXX=${CXX:-c++} CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_GENERATOR=Ninja
CMAKE_BUILD_PARALLEL_LEVEL=$(nproc)
export CMAKE_BUILD_PARALLEL_LEVEL

# Shows a command's output only if it fails.
quietly() {
  "$@" >"$scratch/log" 2>&1 || { cat "$scratch/log"; exit 1; }
}

# Runs an environment's Python outside the checkout, with no variable that could lead to a toolchain.
run_in() {
  env --ignore-environment --chdir="$1" NORMJIT_CACHE_DIR="$1/cache" "$1/bin/python" "${@:2}"
}

# install_and_check PYTHON NEW_ENVIRONMENT REQUIREMENT
install_and_check() {
  "$1" -m venv "$2"
  # With these settings, pip's clone of a git URL has the same relative paths as ./build.
  TMPDIR=$scratch CCACHE_BASEDIR=$scratch SKBUILD_BUILD_DIR=build \
    quietly "$2/bin/pip" install --no-compile numpy "$3"
  run_in "$2" "$checks/check_package.py" "$commit"
}

# PyTorch takes several GB, so the environment borrows it from the development one, which has no
# normjit and comes last on the path.
run_readme_example() {
  local site_packages=("$1"/lib/python3*/site-packages)
  echo "$NORMJIT_VENV"/lib/python3*/site-packages >"${site_packages[0]}/torch.pth"
  sed -n '/^```python/,/^```/{/^```/!p}' README.md >"$1/example.py"
  echo 'import sys; assert normjit.__file__.startswith(sys.prefix) and y.isfinite().all()' \
    >>"$1/example.py"
  run_in "$1" example.py
}

say "building the wheel"
quietly "$python" -m build --wheel --no-isolation --outdir "$scratch/built" \
  --config-setting build-dir=build-wheel
# Without a patcher, auditwheel fails where it would otherwise copy a library into the wheel.
quietly "$python" -m auditwheel repair --plat "$POLICY" --patcher none --wheel-dir "$scratch/dist" \
  "$scratch"/built/*.whl
wheel=$(echo "$scratch"/dist/*.whl)
mkdir -p dist
cp "$wheel" dist/

say "trying dist/$(basename "$wheel")"
install_and_check "$python" "$scratch/wheel" "${wheel}[cuda]"
say "building C and C++ programs with it"
bash "$checks/use_from_outside.sh" "$scratch/wheel/bin/normjit"
say "running the README's Python example with it"
run_readme_example "$scratch/wheel"

for package in "python=$OLDEST_PYTHON" python; do
  if ! command -v micromamba >/dev/null; then
    say "SKIPPED trying it with conda-forge's $package, for want of micromamba"
    continue
  fi
  say "trying it with conda-forge's $package"
  prefix=$(mktemp -u -p "$scratch")
  quietly micromamba create --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "$package"
  install_and_check "$prefix/bin/python" "$prefix-environment" "$wheel"
done

say "trying an installation from git, which builds the last commit"
install_and_check "$python" "$scratch/git" "git+file://$PWD"
