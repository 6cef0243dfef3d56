# Builds and runs programs against the installation of a `normjit` command, as docs/api.md says to.
set -euo pipefail
normjit=$1
here=$(realpath "$(dirname "$0")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -R "$here/consumer" "$here/../../examples/01_c" "$scratch"
cd "$scratch"

# Each program starts with an empty cache, so it must find the plug-ins.
fresh() {
  env -i NORMJIT_CACHE_DIR="$(mktemp -d -p "$scratch")" "$@"
}

fresh "$normjit" run --norm rms --hidden 64 --dtype f32 --rows 4

lib=$("$normjit" paths lib)
"${CC:-cc}" 01_c/main.c -I"$("$normjit" paths include)" -L"$lib" -Wl,-rpath,"$lib" -lnormjit -lm \
  -o example
fresh ./example

cmake -S consumer -B build -Dnormjit_DIR="$("$normjit" paths cmake)" >/dev/null
cmake --build build
fresh build/consumer

read -ra flags < <(PKG_CONFIG_PATH=$("$normjit" paths pkgconfig) pkg-config --cflags --libs normjit)
"${CC:-cc}" -std=c99 -Wall -Wextra -Wpedantic -Werror consumer/main.c "${flags[@]}" -o in_c
fresh LD_LIBRARY_PATH="$lib" ./in_c
