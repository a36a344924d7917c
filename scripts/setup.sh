# shellcheck shell=bash disable=SC2034
# What run, test and lint share: system packages, the build, and the Python environment.
# Every function here writes to stderr only, and leaves stdin and the current directory alone.

# Debian and Ubuntu names. Of `a|b`, either will do, and `a` is the one to install.
build_packages=(
  g++ cmake ninja-build ccache esbuild 'pkg-config|pkgconf' ca-certificates
  libboost-dev libcli11-dev libcsv-dev 'libcurl4-openssl-dev|libcurl4-gnutls-dev' libedit-dev libhwy-dev libpcre2-dev
  libspdlog-dev libssl-dev libutf8proc-dev libxxhash-dev nlohmann-json3-dev zlib1g-dev
)
test_packages=('catch2|libcatch2-dev' tmux)
emulation_packages=(g++-aarch64-linux-gnu qemu-user)
browser_packages=(chromium chromium-driver fonts-dejavu-core)
python_packages=(python3 python3-dev python3-venv)
fuzz_packages=(clang-22 libclang-rt-22-dev libomp-22-dev)
lint_packages=(clang-format clang-tidy-22 eslint git node-typescript shellcheck)

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
preset=release # that configure and build use
build_dir=$root/build/release
venv=$root/build/venv

say() { echo "$0: $*" >&2; }

fail() {
  say "$@"
  exit 1
}

# Runs a command while no other script is changing this checkout's build.
exclusively() (
  mkdir -p "$root/build"
  exec 9>"$root/build/.lock" </dev/null >&2
  flock --nonblock 9 || { say "waiting for another build to finish" && flock 9; }
  cd "$root" && "$@" 9>&-
)

# Prints those of the given packages that are not installed.
missing_packages() {
  local installed choices
  # shellcheck disable=SC2046
  installed=$(dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' $(tr '|' ' ' <<<"$*") 2>/dev/null) || true
  for choices in "$@"; do
    [[ $installed$'\n' =~ (^|$'\n')installed\ (${choices//+/[+]})$'\n' ]] || echo "${choices%%|*}"
  done
}

# Installs what is missing. Other distributions are left to CMake, which reports what it cannot find.
install_packages() {
  command -v dpkg-query >/dev/null || return 0
  local missing apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]})) || return 0

  local advice="cannot install the missing packages. As root, run: apt-get install ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || fail "$advice"
    apt=(sudo "${apt[@]}")
  fi
  say "installing ${missing[*]}"
  "${apt[@]}" update || true # One unreachable source need not stop the installation.
  "${apt[@]}" install --yes --no-install-recommends --no-remove "${missing[@]}" || fail "$advice"
}

# Takes options for CMake.
configure() {
  cmake --preset "$preset" "$@" >/dev/null ||
    fail "CMake failed. The build needs these packages, by their Debian names: ${build_packages[*]%%|*}"
}

# Silent when all is up to date.
build() {
  cmake --build --preset "$preset" "$@" |
    sed --unbuffered '/Re-checking globbed directories/d; /^ninja: no work to do/d' || fail "the build failed"
}

prepare_program() {
  install_packages "${build_packages[@]}"
  [[ -f $build_dir/build.ninja ]] || configure -DATTN_RUN_TESTS=OFF
  build --target attn-run
}

# Takes options for CMake.
configure_with_tests() {
  install_packages "${build_packages[@]}" "${test_packages[@]}"
  configure "$@"
}

prepare_tests() {
  configure_with_tests "$@"
  build
}

# The environment keeps a copy of the requirements that it meets.
prepare_python() {
  cmp --silent tools/requirements.txt "$venv/requirements.txt" && return
  install_packages "${python_packages[@]}"
  say "installing tools/requirements.txt into build/venv; PyTorch is a download of some gigabytes"
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv" || fail "cannot make build/venv; it needs Python 3.11 or newer"
  "$venv/bin/pip" install --quiet --requirement tools/requirements.txt || fail "pip failed"
  cp tools/requirements.txt "$venv/requirements.txt"
}

prepare_reference_checks() {
  install_packages "${browser_packages[@]}" parallel
  prepare_python
}

configure_python_package() {
  install_packages "${build_packages[@]}" "${python_packages[@]}"
  prepare_python
  preset=python configure
}

# With the program, which its tests compare it with.
prepare_python_package() {
  install_packages "${browser_packages[@]}"
  prepare_program
  configure_python_package
  preset=python build
}
