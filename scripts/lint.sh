# Run clang-format, clang-tidy, ruff and mypy, on the files given or on all
source scripts/lib/common.sh

need_packages "${BUILD_PACKAGES[@]}" "${LINT_PACKAGES[@]}"
need_python
configure

files=("$@")
if [[ $# -eq 0 ]]; then
  mapfile -t files < <(git ls-files --cached --others --exclude-standard)
fi

# Prints the files whose names match a pattern.
matching() {
  printf '%s\n' "${files[@]}" | grep -E "$1" || true
}

status=0

say clang-format
matching '\.(c|cpp|h|hpp)$' | xargs -r clang-format-22 --dry-run --Werror || status=1

# It checks a header with the sources that include it.
say clang-tidy
# The stable algorithms of GCC 12's library call a function that it has itself deprecated.
tidy=(
  clang-tidy-22 -p "$BUILD_DIR" --quiet
  --extra-arg=-Wno-{unknown-warning-option,ignored-gch,deprecated-declarations}
)
matching '\.c$' | xargs -r -n 1 "${tidy[@]}" || status=1
# One precompiled header serves all sources, although their flags differ.
headers=$BUILD_DIR/common_headers.pch
clang++-22 -std=c++20 -fpch-instantiate-templates -x c++-header cmake/common_headers.h -o "$headers"
matching '\.cpp$' | xargs -r -n 1 -P "$(nproc)" \
  "${tidy[@]}" --extra-arg={-include-pch,"$headers",-Xclang,-fno-validate-pch} || status=1

if [[ -n $(matching '\.pyi?$') ]]; then
  say ruff
  matching '\.pyi?$' | xargs "$NORMJIT_VENV/bin/ruff" check --quiet || status=1
  matching '\.pyi?$' | xargs "$NORMJIT_VENV/bin/ruff" format --check --quiet || status=1
  say mypy
  "$NORMJIT_VENV/bin/mypy" || status=1
fi

exit $status
