# Run the README's two commands on the last commit, in a minimal Debian 12 made by debootstrap
#
# ./dev fresh [COMMAND...] runs those shell commands there instead, one after the other.
source scripts/lib/common.sh

if ! is_debian_12; then
  say "the new system takes its packages from this one's sources, so this must be Debian 12"
  exit 1
fi
need_packages debootstrap git mount

commands=("$@")
if [[ $# -eq 0 ]]; then
  commands=("./dev demo" "./dev test")
fi

root=$(mktemp -d -p /var/tmp normjit-fresh.XXXXXX)
trap 'as_root rm -rf --one-file-system "$root"' EXIT
git clone --quiet --depth 1 "file://$PWD" "$root/srv/normjit"
say "trying commit $(git rev-parse --short HEAD) in $root"

# Of this environment, the root gets only what leads to the packages.
mapfile -d '' settings < <(
  env -0 | grep -ziE '^(HOME|TERM|PIP_\w+|HF_HUB_\w+|\w+_PROXY|SSL_CERT_FILE|REQUESTS_CA_BUNDLE)='
)

# The mounts belong to a namespace of their own, so they are gone before the root is removed.
as_root env --ignore-environment PATH=/usr/sbin:/usr/bin:/sbin:/bin "${settings[@]}" \
  unshare --mount --propagation private bash scripts/lib/fresh_root.sh "$root" "${commands[@]}"
