# The part of `./dev fresh` that runs as root, in a mount namespace: fresh_root.sh ROOT COMMAND...
source scripts/lib/common.sh
unset NORMJIT_VENV
root=$1
shift

# Prints FORMAT for each of this machine's package lists that is Debian's own and passes the FILTERs.
debian_sources() {
  apt-get indextargets --format "$1" "Identifier: Packages" "Origin: Debian" "${@:2}" | sort -u
}

install_debian() {
  apt-get update -qq || true
  local mirror
  mirror=$(debian_sources '$(REPO_URI)' "Codename: bookworm" | head -n 1)
  say "installing a minimal Debian 12"
  chown -R root:root "$root"
  chmod 755 "$root"
  debootstrap --variant=minbase bookworm "$root" "$mirror" >/dev/null
}

# The root gets this machine's way to the packages, and nothing that is installed here.
copy_network_settings() {
  debian_sources 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' >"$root/etc/apt/sources.list"
  local path
  for path in /etc/hosts /etc/resolv.conf /etc/apt/apt.conf /etc/apt/apt.conf.d /etc/pip.conf \
    /usr/local/share/ca-certificates; do
    if [[ -e $path ]]; then
      cp --recursive --dereference --remove-destination --parents "$path" "$root"
    fi
  done
  if [[ -d $HOME/.config/pip ]]; then
    mkdir -p "$root/root/.config"
    cp --recursive --dereference "$HOME/.config/pip" "$root/root/.config"
  fi
}

mount_file_systems() {
  mount --bind "$root" "$root"
  mount -t proc proc "$root/proc"
  mount --rbind /sys "$root/sys"
  mount -t tmpfs tmpfs "$root/dev/shm"
  mount -t devpts -o ptmxmode=666 devpts "$root/dev/pts"
}

run_in_root() {
  chroot "$root" env --chdir=/srv/normjit HOME=/root bash -c "$1"
}

install_debian
copy_network_settings
mount_file_systems

status=0
results=()
for command in "$@"; do
  say "running $command"
  SECONDS=0
  outcome=passed
  if ! run_in_root "$command"; then
    outcome=failed
    status=1
  fi
  results+=("$command $outcome in $((SECONDS / 60)) min $((SECONDS % 60)) s")
done

echo
printf '%s\n' "${results[@]}"
exit $status
