# Sourced by the scripts beside it. Unpacks Debian packages without root, and installs nothing.

# Runs apt-get on package lists and a cache of its own, in $root/apt.
private_apt() {
  apt-get -qq -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)" \
    -o Dir::State::lists="$root/apt/lists" -o Dir::Cache="$root/apt/cache" "$@" >&2
}

# unpack FOLDER [APT-OPTION...] PACKAGE... unpacks the packages, and what they need that this machine lacks.
unpack() {
  local folder=$1 archives=$root/apt/cache/archives archive
  shift
  command -v apt-get >/dev/null || return 1
  rm -rf "$archives" "$folder.part"
  mkdir -p "$root/apt/lists/partial" "$archives/partial" "$folder.part"
  if [ -z "${lists_are_fresh:-}" ]; then
    private_apt update || return 1
    lists_are_fresh=yes
  fi
  private_apt install -y --download-only --reinstall --no-install-recommends "$@" || return 1
  for archive in "$archives"/*.deb; do
    dpkg-deb -x "$archive" "$folder.part" || return 1
  done
  mv "$folder.part" "$folder"
}
