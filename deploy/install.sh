#!/usr/bin/env bash
# Installs overfly on a companion computer. A release is built beside the one in use, and `current` is
# switched to it only once it has flown its self-test, so a failure or a power cut leaves the old one working.
set -euo pipefail
umask 022

usage() {
    cat <<'END'
usage: install.sh [install] [--profile NAME] [--replace LIBRARY]...
       install.sh rollback    go back to the release before
       install.sh remove      take the program away, and leave the flights and /etc/overfly
       install.sh bundle FILE.tar [--arch aarch64] [--python-version 3.11]
                              pack all that a board with no network needs

  --profile NAME     instead of the board that is detected
  --replace LIBRARY  install opencv or onnxruntime although the board has its own
  --python PATH      instead of /usr/bin/python3
  --root DIR         put everything under DIR, and leave users and systemd alone
END
}

say() { printf '%s\n' "$*"; }
refuse() { printf 'install.sh: %s\n' "$*" >&2; exit 2; }
fail() { printf 'install.sh: %s\n' "$*" >&2; exit 1; }

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd -P)
top=$(dirname "$here")
action=install archive='' root='' profile='' python=/usr/bin/python3 arch=aarch64 python_version=3.11
replaced=()
while (($#)); do
    case $1 in
        install | rollback | remove) action=$1 ;;
        -h | --help) usage; exit ;;
        bundle | --root | --profile | --replace | --python | --arch | --python-version)
            [[ -n ${2:-} && $2 != -* ]] || refuse "$1 needs a value; see --help"
            case $1 in
                bundle) action=bundle archive=$(realpath -m "$2") ;;
                --root) root=$(realpath -m "$2") ;;
                --profile) profile=$2 ;;
                --replace)
                    [[ $2 =~ ^(opencv|onnxruntime)$ ]] || refuse "--replace takes opencv or onnxruntime"
                    replaced+=("$2") ;;
                --python) python=$2 ;;
                --arch) arch=$2 ;;
                --python-version) python_version=$2 ;;
            esac
            shift ;;
        *) refuse "cannot understand $1; see --help" ;;
    esac
    shift
done
[[ $root =~ ^[[:alnum:]/._-]*$ ]] || refuse "--root may hold only letters, digits and / . _ -"
root=${root%/}

opt=$root/opt/overfly etc=$root/etc/overfly state=$root/var/lib/overfly cache=$root/var/cache/overfly
unit=$root/etc/systemd/system/overfly.service command=$root/usr/local/bin/overfly
scratch=$(mktemp -d) unfinished=''
trap 'rm -rf "$scratch" ${unfinished:+"$unfinished"}' EXIT
# What is in a user's own folders, the service will not see.
export PYTHONNOUSERSITE=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
unset PYTHONPATH NUMBA_CACHE_DIR

systemd() { [[ -n $root || ! -d /run/systemd/system ]] || systemctl "$@"; }

lock() {
    [[ -n $root ]] || ((EUID == 0)) || refuse "this needs root; run it with sudo"
    mkdir -p "$opt/releases" || fail "cannot write to $opt; if the root is read-only, make it writable first"
    exec 9<"$opt"
    flock -n 9 || fail "another install.sh is running; wait for it"
}

require_python() {
    "$python" -I -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
        refuse "$python is not Python 3.10 or later; name one with --python"
    "$python" -I -c 'import sys; sys.exit(sys.maxsize < 2**32)' ||
        refuse "$python is 32-bit, for which numba and onnxruntime are not built; use a 64-bit system"
}

# Sets `package`: a bundle's wheel, or a copy of the sources, so that root builds nothing in the user's clone.
find_package() {
    local wheels=("$top"/wheels/overfly-*.whl)
    package=$scratch/package
    mkdir "$package"
    if [[ -f ${wheels[0]} ]]; then
        cp "${wheels[0]}" "$package"
        package=$package/${wheels[0]##*/}
        export PIP_NO_INDEX=1 PIP_FIND_LINKS=$top/wheels
    elif [[ -f $top/pyproject.toml ]]; then
        tar -C "$top" --exclude=__pycache__ --exclude='*.egg-info' -c \
            pyproject.toml setup.py README.md runtime hil export tools | tar -C "$package" -x
    else
        refuse "there is nothing to install in $top; run the install.sh of a clone or of a bundle"
    fi
}

make_environment() {
    local pips=("$top"/wheels/pip-*.whl)
    "$python" -m venv --system-site-packages --without-pip "$1"
    if [[ -f ${pips[0]} ]]; then
        "$1/bin/python" "${pips[0]}/pip" install --quiet --ignore-installed "${pips[0]}"
    elif ! "$1/bin/python" -c 'import pip' 2>/dev/null; then
        "$1/bin/python" -m ensurepip >/dev/null 2>&1 || fail "Python has no pip; run: sudo apt install python3-venv"
    fi
}

checksums() { (cd "$1" && find . -type f -not -path '*/__pycache__/*' -print0 | LC_ALL=C sort -z | xargs -0 sha256sum); }

build() {
    local release=$1 library pip=("$1/bin/python" -m pip install --quiet --no-warn-conflicts)
    rm -rf "$release"
    unfinished=$release
    say "Installing in $release ..."
    make_environment "$release"
    if ! { "${pip[@]}" --no-deps --ignore-installed "$package" &&
        "$release/bin/python" -I "$here/board_libraries.py" requirements "$scratch/board.json" >"$release/requirements.txt" &&
        "${pip[@]}" --prefer-binary -r "$release/requirements.txt"; }; then
        fail "pip failed, and nothing has changed; check the network and the clock, or that the bundle is for this board"
    fi
    for library in "${replaced[@]}"; do # pip leaves one that it knows of, and that is new enough
        grep -E "^($library|numpy)" "$release/requirements.txt" | "${pip[@]}" --ignore-installed -r /dev/stdin
    done
    cp -r "$here" "$release/deploy"
    # It names its own release, so that a running flight never imports from the next one.
    cat >"$release/overfly" <<END
#!/bin/sh
[ -e "$etc/board.yaml" ] && export OVERFLY_BOARD="\${OVERFLY_BOARD:-$etc/board.yaml}"
exec "$release/bin/python" -I -m overfly_tools.cli "\$@"
END
    chmod -R go+rX,go-w "$release"
    chmod 755 "$release/overfly"
}

choose_profile() {
    local chosen=$scratch/board.yaml
    if [[ -n $profile || ! -e $etc/board.yaml ]]; then
        "$1/overfly" board --describe "${profile:-detect}" >"$chosen" || exit
    else
        cp "$etc/board.yaml" "$chosen"
    fi
}

self_test() {
    say "Compiling, and flying the self-test. On a board this takes some minutes ..."
    (cd "$scratch" && OVERFLY_BOARD=$scratch/board.yaml XDG_CACHE_HOME=$cache "$1/overfly" selftest) ||
        fail "the self-test failed, and nothing has changed; if it names a library of the board's, try --replace"
    touch "$1/tested"
    unfinished=''
}

# A Pi's serial0 is its header, except where a Pi 5 gives it to the debug socket, ttyAMA10. Before the Pi 5,
# ttyAMA0 may be Bluetooth's.
header_port() {
    if [[ -e $root/dev/ttyTHS1 ]]; then
        say /dev/ttyTHS1
    elif [[ -e $root/dev/serial0 && ! $root/dev/serial0 -ef $root/dev/ttyAMA10 ]]; then
        say /dev/serial0
    else
        say /dev/ttyAMA0
    fi
}

configure() {
    mkdir -p "$etc" "$state/flights" "$cache"
    if ! cmp -s "$scratch/board.yaml" "$etc/board.yaml"; then
        install -b -m 644 "$scratch/board.yaml" "$etc/board.yaml"
    fi
    if [[ ! -e $etc/service.conf ]]; then
        sed "s#/dev/ttyAMA0#$(header_port)#; s#=/etc/#=$root/etc/#" "$here/service.conf" >"$etc/service.conf"
    fi
    [[ -z $root ]] || return 0
    id overfly &>/dev/null ||
        useradd --system --user-group --no-create-home --home-dir "$state" --shell /usr/sbin/nologin overfly
    for group in dialout video render i2c; do
        if getent group "$group" >/dev/null; then usermod --append --groups "$group" overfly; fi
    done
    chown -R overfly: "$cache"
    # A FAT disk has no owners.
    chown overfly: "$state" "$state/flights" || say "warning: mount $state so that the user overfly can write to it"
}

point() { ln -sfn "$2" "$opt/.$1" && mv -T "$opt/.$1" "$opt/$1"; }

switch_to() {
    local before
    before=$(readlink "$opt/current" || true)
    mkdir -p "${unit%/*}" "${command%/*}"
    sed -E "s#=/(opt|etc|var)/#=$root/\1/#; s# /var/# $root/var/#" "$opt/$1/deploy/overfly.service" >"$unit.new"
    sync -f "$opt"
    if [[ $before != "$1" ]]; then
        [[ -z $before ]] || point previous "$before"
        point current "$1"
    fi
    mv "$unit.new" "$unit"
    ln -sfn "$opt/current/overfly" "$command"
    sync -f "$opt"
    systemd daemon-reload
    [[ $before == "$1" && -z $profile ]] || systemd try-restart overfly
}

do_install() {
    require_python
    find_package
    lock
    "$python" -I "$here/board_libraries.py" find "${replaced[@]}" >"$scratch/board.json"
    local name release
    name=$({ checksums "$scratch"; checksums "$here"; "$python" -V; } | sha256sum | cut -c 1-12)
    release=$opt/releases/$name
    [[ -e $release/tested ]] || build "$release"
    choose_profile "$release"
    if [[ ! -e $release/tested ]] || ! cmp -s "$scratch/board.yaml" "$etc/board.yaml"; then
        self_test "$release"
    fi
    configure
    switch_to "releases/$name"
    for release in "$opt"/releases/*; do
        [[ $release -ef $opt/current || $release -ef $opt/previous ]] || rm -rf "$release"
    done
    say "Release $name is installed, with $(grep '^profile' "$etc/board.yaml")."
    say "Next: write $etc/mission.yaml, set CONNECT in $etc/service.conf, and pass overfly check --connect."
    say "Then, to start it at every power-up: sudo systemctl enable --now overfly"
}

do_rollback() {
    [[ -e $opt/previous/tested ]] || fail "there is no earlier release to go back to"
    lock
    switch_to "$(readlink "$opt/previous")"
    say "Back on $(readlink "$opt/current"). Run rollback again to undo that."
}

do_remove() {
    lock
    [[ ! -e $unit ]] || systemd disable --now overfly
    [[ $(readlink "$command") != "$opt/current/overfly" ]] || rm "$command"
    rm -f "$unit" "${unit%/*}/multi-user.target.wants/overfly.service"
    rm -rf "${opt:?}" "${cache:?}"
    systemd daemon-reload
    say "Removed. The flights in $state, their owner, and $etc are left as they were."
}

# A board keeps its own numpy, which is not known here, so there are wheels to suit each that it may have.
do_bundle() {
    [[ ! -e $archive ]] || refuse "$archive already exists; name another file"
    [[ -w ${archive%/*}/ ]] || refuse "cannot write $archive; name another file"
    [[ -f $top/pyproject.toml ]] || refuse "a bundle is made from a clone; run its deploy/install.sh"
    [[ $python_version =~ ^3\.1[0-9]$ ]] || refuse "--python-version is the board's, such as 3.11"
    require_python
    find_package
    make_environment "$scratch/tools"
    local bundle=$scratch/overfly-bundle pip=("$scratch/tools/bin/python" -m pip --quiet) glibc numpy
    local target=(--only-binary :all: --python-version "$python_version" --platform "manylinux2014_$arch")
    for glibc in {17..35}; do target+=(--platform "manylinux_2_${glibc}_$arch"); done
    case $python_version in
        3.10) numpy='numpy<2' ;;
        3.11) numpy='numpy==1.24.*' ;;
        3.12) numpy='numpy==1.26.*' ;;
        3.13) numpy='numpy==2.2.*' ;;
        *) numpy='numpy' ;;
    esac
    say "Gathering wheels for Python $python_version on $arch ..."
    "${pip[@]}" wheel --no-deps --wheel-dir "$bundle/wheels" "$package"
    local wheels=("$bundle"/wheels/overfly-*.whl)
    for numpy in "$numpy" numpy; do
        "${pip[@]}" download "${target[@]}" --dest "$bundle/wheels" "${wheels[0]}[ground]" "$numpy" pip ||
            fail "pip cannot gather the wheels; check the network, --arch and --python-version"
    done
    cp -r "$here" "$bundle/deploy"
    unfinished=$archive
    tar -C "$scratch" --owner=0 --group=0 -cf "$archive" overfly-bundle
    unfinished=''
    say "Wrote $archive. On the board: tar xf ${archive##*/} && sudo overfly-bundle/deploy/install.sh"
}

"do_$action"
