# shellcheck shell=bash
# Sourced by ./shardproof and the scripts in ci/. Installs pinned dependencies into a cache outside
# the checkout and builds, doing nothing that is already done. docs/building.md lists the settings.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${SHARDPROOF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/shardproof}
[[ $cache == /* ]] || cache=$PWD/$cache
pinned_torch=2.14.1
last_cuda12_torch=2.10.0 # Later wheels on PyPI need CUDA 13.

say() { printf 'shardproof: %s\n' "$*" >&2; }
die() { say "$@"; exit 3; }
have() { command -v "$1" >/dev/null 2>&1; }
packages() { grep -v '^#' "$root/ci/env/$1.txt"; }

# expect STATUS PATTERN COMMAND...: it must end so, and print a match.
expect() {
  local status=0 output
  output=$("${@:3}" 2>&1) || status=$?
  [[ $status == "$1" && $output =~ $2 ]] && return
  echo "$output"
  die "expected status $1 and '$2', but got status $status from: ${*:3}"
}
quietly() { expect 0 '^' "$@"; }

conda_tool=
for tool in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}"; do
  if have "$tool"; then conda_tool=$tool; break; fi
done
route=${SHARDPROOF_ROUTE:-$([[ $conda_tool ]] && echo conda || echo venv)}
case $route in
  conda) [[ $conda_tool ]] || die "SHARDPROOF_ROUTE=conda needs micromamba, mamba or conda on PATH" ;;
  venv) ;;
  *) die "SHARDPROOF_ROUTE is '$route'; it must be conda or venv" ;;
esac

# Prints the kind of LibTorch that suits this machine's GPUs and their driver.
detect_libtorch() {
  local driver
  driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || driver=
  driver=${driver%%.*}
  [[ $driver =~ ^[0-9]+$ ]] || driver=0
  if ((driver >= 580)); then echo cuda13; elif ((driver >= 525)); then echo cuda12; else echo cpu; fi
}

libtorch=${SHARDPROOF_LIBTORCH:-$(detect_libtorch)}
case $libtorch in
  cpu) build=$root/build/$route ;;
  cuda12 | cuda13) build=$root/build/$route-$libtorch ;;
  *) die "SHARDPROOF_LIBTORCH is '$libtorch'; it must be cpu, cuda12 or cuda13" ;;
esac
build=${SHARDPROOF_BUILD_DIR:-$build}

install_conda() {
  "$conda_tool" create --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}

install_venv() {
  "${SHARDPROOF_VENV_PYTHON:-python3}" -m venv "$1" && "$1/bin/python" -m pip install "${@:2}"
}

# The first package is Python, from conda-forge. The others are wheels.
install_wheels() {
  install_conda "$1" "$2" pip && "$1/bin/python" -m pip install "${@:3}"
}

# The first argument is an interpreter, whose own packages stay visible. The others are wheels.
install_on_top() {
  "$2" -m venv "$1" &&
    "$2" -c 'import sysconfig; print(sysconfig.get_path("purelib"))' \
      >"$(echo "$1"/lib/python3*/site-packages)/base.pth" &&
    "$1/bin/python" -m pip install "${@:3}"
}

# environment NAME INSTALLER PACKAGE...: prints the folder that holds those packages. Its name
# follows the list, so a changed pin gets a new folder, and an interrupted install starts again.
environment() {
  local name=$1 installer=$2 folder
  shift 2
  folder=$cache/$name-$(printf '%s\n' "$installer" "$@" | cksum | cut -d' ' -f1)
  if [[ ! -e $folder/.complete ]]; then
    mkdir -p "$cache" || die "cannot create $cache; set SHARDPROOF_CACHE to a writable folder"
    (
      flock 9
      [[ -e $folder/.complete ]] && exit
      say "installing the $name environment into $folder (first use only)"
      rm -rf "$folder"
      "$installer" "$folder" "$@" && touch "$folder/.complete"
    ) 9>"$folder.lock" >&2 || die "could not install the $name environment; see the output above"
  fi
  echo "$folder"
}

# pytorch_python VERSION: prints an interpreter that has that release of PyTorch, for CUDA if
# LibTorch is. PyPI's wheels always are. It also has pytest, since tests run on it.
pytorch_python() {
  local version=$1 python=3.12 numpy=numpy pytest folder
  pytest=$(packages checks | grep '^pytest=')
  case $version in
    2.3.*) numpy='numpy<2' ;;
    2.1[3-9].*) python=3.13 ;; # Older releases turn DCP errors into hangs on 3.13.
  esac
  if [[ $route == conda && $libtorch != cpu ]]; then
    folder=$(environment "pytorch-$version-cuda" install_wheels \
      "python=$python" "torch==$version" "$numpy" "$pytest") || exit
  elif [[ $route == conda ]]; then
    folder=$(environment "pytorch-$version" install_conda \
      "pytorch=$version=cpu*" "python=$python" "$numpy" "$pytest") || exit
  else
    folder=$(environment "pytorch-$version" install_venv \
      "torch==$version" "$numpy" "$pytest") || exit
  fi
  echo "$folder/bin/python"
}

# Prints an interpreter that has the pinned PyTorch and the training libraries of ci/env.
libraries_python() {
  local python list folder
  python=$(pytorch_python "$pinned_torch") || exit
  mapfile -t list < <(packages libraries)
  folder=$(environment libraries install_on_top "$python" "${list[@]}") || exit
  echo "$folder/bin/python"
}

# python_with LIST...: prints an interpreter that has the packages of those lists in ci/env.
python_with() {
  local name list folder
  mapfile -t list < <(for name; do packages "$name"; done)
  name=${*: -1}
  if [[ $route == conda ]]; then
    folder=$(environment "$name" install_conda python=3.13 "${list[@]}") || exit
  else
    folder=$(environment "$name" install_venv "${list[@]}") || exit
  fi
  echo "$folder/bin/python"
}

# Chooses the interpreter for `shardproof report`, unless the user has.
use_reports_python() {
  [[ ${SHARDPROOF_REPORTS_PYTHON:-} ]] || SHARDPROOF_REPORTS_PYTHON=$(python_with reports) || exit
  export SHARDPROOF_REPORTS_PYTHON
}

apt_install() {
  local sudo=()
  ((EUID == 0)) || sudo=(sudo)
  say "installing system packages: $*"
  { "${sudo[@]}" apt-get update && "${sudo[@]}" apt-get install --yes "$@"; } >&2 ||
    die "could not install them; as root, run: apt-get install $*"
}

install_system_packages() {
  local package missing=()
  if ! have dpkg-query; then
    say "using this system's compiler and libraries; ci/env/debian.txt lists what is needed"
    return
  fi
  for package in $(packages debian); do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
  ((${#missing[@]} == 0)) || apt_install "${missing[@]}"
}

# Sets `tools` (a PATH with the compiler, CMake and Ninja first) and `prefix` (where LibTorch is).
find_toolchain() {
  local list python wheel=$pinned_torch
  if [[ $route == conda && $libtorch != cpu ]]; then
    mapfile -t list < <(packages build | grep -v '^libtorch='; packages cuda)
    # The override lets a machine without a driver install it.
    prefix=$(CONDA_OVERRIDE_CUDA=${libtorch#cuda}.9 \
      environment "build-$libtorch" install_conda "${list[@]/@CUDA@/$libtorch}") || exit
    tools=$prefix/bin:$PATH
  elif [[ $route == conda ]]; then
    mapfile -t list < <(packages build)
    prefix=$(environment build install_conda "${list[@]}") || exit
    tools=$prefix/bin:$PATH
  else
    [[ -e $build/.configured ]] || install_system_packages
    [[ $libtorch == cuda12 ]] && wheel=$last_cuda12_torch
    python=$(pytorch_python "$wheel") || exit
    list=("${python%/bin/python}"/lib/python3*/site-packages/torch)
    prefix=${list[0]}
    tools=$PATH
  fi
}

# Runs a command with the toolchain. The user's own PATH stays as it is for everything else.
# Environments have equal compilers but different headers, so each gets its own part of the cache.
with_tools() {
  PATH=$tools CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$root CCACHE_NAMESPACE=${prefix:-} \
    CCACHE_SLOPPINESS=include_file_mtime,include_file_ctime "$@"
}

# Runs CMake, unless it has run for this checkout and LibTorch.
configure() {
  local options=(-DCMAKE_PREFIX_PATH="$prefix" -DSHARDPROOF_CUDA=OFF) stamp="$root $prefix"
  if [[ $libtorch != cpu ]]; then
    options[1]=-DSHARDPROOF_CUDA=ON
    stamp+=" $libtorch"
  fi
  [[ $(cat "$build/.configured" 2>/dev/null) == "$stamp" ]] && return
  options+=(-DSHARDPROOF_REFERENCE=ON)
  [[ $route == conda ]] && options+=(-DCMAKE_CXX_COMPILER="$prefix/bin/g++")
  with_tools have ccache && options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache)
  say "configuring $build"
  with_tools cmake --fresh --preset release -S "$root" -B "$build" "${options[@]}" >&2 &&
    echo "$stamp" >"$build/.configured"
}

# build_targets TARGET...: brings them up to date, silently when they already are.
build_targets() {
  local jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
  find_toolchain
  mkdir -p "$build" || die "cannot create $build; set SHARDPROOF_BUILD_DIR to a writable folder"
  (
    flock 9
    configure || exit
    [[ $(with_tools ninja -C "$build" -n "$@" 2>&1) == *"no work to do"* ]] && exit
    say "building in $build"
    with_tools ninja -C "$build" -j "$jobs" "$@" >&2
  ) 9>"$build/.lock" || die "the build failed; see the output above"
}

# Adds the Python bindings to the build, for the pinned PyTorch. Sets `bindings_python` to an
# interpreter that has them once the target shardproof_bindings is built.
use_bindings() {
  local python
  python=$(pytorch_python "$pinned_torch") || exit
  find_toolchain
  mkdir -p "$build" || die "cannot create $build; set SHARDPROOF_BUILD_DIR to a writable folder"
  bindings_python=$build/bindings/venv/bin/python
  (
    flock 9
    configure || exit
    grep -qxF "SHARDPROOF_BINDINGS_PYTHON:FILEPATH=$python" "$build/CMakeCache.txt" &&
      [[ -x $bindings_python ]] && exit
    rm -rf "$build/bindings/venv"
    "$python" -m venv --without-pip "$build/bindings/venv" &&
      { "$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))' &&
        echo "$build/bindings"; } >"$(echo "$build"/bindings/venv/lib/python3*/site-packages)/base.pth" &&
      with_tools cmake -DSHARDPROOF_BINDINGS_PYTHON="$python" "$build" >&2
  ) 9>"$build/.lock" || die "could not configure the bindings; see the output above"
}

# Sets `binary` to SHARDPROOF_BINARY, or else builds one.
use_binary() {
  # shellcheck disable=SC2034 # The calling script uses it.
  binary=${SHARDPROOF_BINARY:-$build/bin/shardproof}
  [[ ${SHARDPROOF_BINARY:-} ]] || build_targets shardproof_programs
}
