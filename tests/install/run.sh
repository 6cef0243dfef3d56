# Installs a build, moves the installation, and uses it from outside projects.
set -euo pipefail
build=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cmake --install "$build" --prefix "$scratch/installed" >/dev/null
prefix=$scratch/moved
mv "$scratch/installed" "$prefix"
if grep -rIlF -e "$scratch" -e "$build/" "$prefix"; then
  echo "these installed files name the build or their first location" >&2
  exit 1
fi

bash "$(dirname "$0")/use_from_outside.sh" "$prefix/bin/normjit"
