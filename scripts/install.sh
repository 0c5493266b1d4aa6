# shellcheck shell=sh
# Shared by the scripts: finds out what is missing, says so, and installs it with apt.

missing=

has() {
    for program; do command -v "$program" >/dev/null && return; done
    return 1
}

# need PROGRAM PACKAGE...
need() {
    has "$1" || { shift; missing="$missing $*"; }
}

as_root() {
    if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

need_compiler() {
    has cargo || { echo "Rust is missing. Install it from https://rustup.rs and try again." >&2; exit 1; }
    need c++ build-essential
}

need_chromium() {
    if grep -qis ubuntu /etc/os-release; then
        # Ubuntu has Chromium only as a snap, which may not use a profile in Guichet's home.
        has google-chrome-stable || missing="$missing google-chrome"
    else
        need chromium chromium chromium-sandbox
        need chromium-headless-shell chromium-headless-shell chromium-sandbox
    fi
}

need_sandbox() {
    need bwrap bubblewrap
    need /usr/bin/python3 python3
}

# Debian has no package. It goes where every user can read it.
install_powershell() {
    [ -n "${GUICHET_PWSH:-}" ] || has pwsh && return
    place=/opt/guichet-powershell
    echo "Installing PowerShell in $place" >&2
    if has micromamba; then
        as_root "$(command -v micromamba)" create --yes --quiet --prefix "$place" --channel conda-forge 'powershell=7.6' >&2
    else
        need curl curl ca-certificates
        missing="$missing libicu-dev"
        install_missing
        machine=$(dpkg --print-architecture | sed s/amd64/x64/)
        as_root mkdir -p "$place/powershell"
        curl -fL "https://github.com/PowerShell/PowerShell/releases/download/v7.6.1/powershell-7.6.1-linux-$machine.tar.gz" |
            as_root tar -xz -C "$place/powershell"
        as_root chmod a+x "$place/powershell/pwsh"
    fi
    as_root ln -sf "$place/powershell/pwsh" /usr/local/bin/pwsh
}

# from_conda PROGRAM PACKAGE VERSION, for what Debian does not have.
from_conda() {
    has "$1" && return
    has micromamba || { echo "Install $1, or micromamba to get it from conda-forge, and try again." >&2; exit 1; }
    echo "Installing $1 in /opt/guichet-$2" >&2
    as_root "$(command -v micromamba)" create --yes --quiet --prefix "/opt/guichet-$2" --channel conda-forge "$2=$3" >&2
    as_root ln -sf "/opt/guichet-$2/bin/$1" "/usr/local/bin/$1"
}

need_postgres() {
    set -- /usr/lib/postgresql/*/bin/initdb
    has "$1" initdb || missing="$missing postgresql"
}

# need_for_tests PROGRAM notes the packages for a program of crates/testkit/needs.txt.
need_for_tests() {
    case $1 in
    agents) need_for_tests node && need_for_tests ip ;;
    bwrap) need_sandbox ;;
    dbus-run-session) need dbus-run-session dbus ;;
    faketime | strace) need "$1" "$1" ;;
    git | gitea) need git git ;;
    gnome-keyring-daemon) need gnome-keyring-daemon gnome-keyring ;;
    ip) need /usr/sbin/ip iproute2 ;;
    nginx) need /usr/sbin/nginx nginx-light ;;
    node) need node nodejs && need npm npm ;;
    packagers)
        need_for_tests node
        need dpkg-shlibdeps dpkg-dev
        /usr/bin/python3 -c 'import ensurepip, wheel' 2>/dev/null || missing="$missing python3-venv python3-wheel"
        ;;
    pgbouncer) need /usr/sbin/pgbouncer pgbouncer ;;
    postgres) need_postgres ;;
    uv) /usr/bin/python3 -m pip --version >/dev/null 2>&1 || missing="$missing python3-pip" ;;
    tinyproxy) need /usr/bin/tinyproxy tinyproxy-bin ;;
    wine) need wine wine wine64 && need x86_64-w64-mingw32-gcc gcc-mingw-w64-x86-64 ;;
    Xvfb) need Xvfb xvfb ;;
    django-admin | pwsh | pwsh.exe | weed) ;;
    *) echo "scripts/install.sh does not know how to install $1." >&2 && exit 1 ;;
    esac
}

# install_for_tests PROGRAM installs what apt does not have. It comes after install_missing.
install_for_tests() {
    case $1 in
    agents) (cd crates/guichet/tests/agents && install_node_modules) ;;
    django-admin) from_conda django-admin django 5.2 ;;
    gitea) from_conda gitea gitea 1.25 ;;
    node) install_node_modules ;;
    pwsh) install_powershell ;;
    uv) from_conda uv uv 0.12 && download_wheels ;;
    weed) from_conda weed seaweedfs 4.18 ;;
    pwsh.exe) install_windows_powershell ;;
    wine) build_for_wine ;;
    esac
}

install_windows_powershell() {
    place=/opt/guichet-powershell-windows
    [ ! -f $place/powershell/pwsh.exe ] || return 0
    has micromamba || { echo "Install micromamba, to get PowerShell for Windows from conda-forge." >&2; exit 1; }
    as_root "$(command -v micromamba)" create --yes --quiet --prefix $place --channel conda-forge --platform win-64 --no-deps \
        powershell=7.5.4 >&2
}

# Builds guichet.exe and the tests' bridge, and makes the Wine prefix in which they run.
build_for_wine() {
    scripts/cross windows build --locked --package guichet --package guichet-os --bins --examples >&2
    prefix=$PWD/target/cross/wine
    library=$prefix/drive_c/windows/system32/bcryptprimitives.dll
    [ ! -f "$library" ] || return 0
    # Without these two libraries, Wine does not offer to download Mono and Gecko.
    # Without a home, it does not link its folders to the user's own.
    env -i PATH="$PATH" HOME="$prefix/none" WINEPREFIX="$prefix" WINEDLLOVERRIDES=mscoree,mshtml= \
        wine winecfg -v win10 >/dev/null 2>&1
    # Rust's standard library needs one function that Wine 8 lacks.
    [ -f "$library" ] || x86_64-w64-mingw32-gcc -shared -o "$library" crates/guichet/tests/main/windows/process_prng.c -ladvapi32
}

install_node_modules() {
    cmp -s package-lock.json node_modules/.installed && return
    npm ci --no-audit --no-fund >&2
    cp package-lock.json node_modules/.installed
}

# The tests serve these from a registry of their own.
download_wheels() {
    set -- crates/guichet/tests/clients/requirements.txt target/wheels
    cmp -s "$1" "$2/.downloaded" && return
    rm -rf "$2"
    /usr/bin/python3 -m pip download --quiet --only-binary :all: --requirement "$1" --dest "$2" >&2
    cp "$1" "$2/.downloaded"
}

install_missing() {
    [ -n "$missing" ] || return 0
    has apt-get || { echo "Install these, then try again:$missing" >&2; exit 1; }
    echo "Installing what is missing:$missing" >&2
    as_root apt-get update -qq >&2
    case $missing in
    *google-chrome*)
        has curl || apt_install curl ca-certificates
        package=$(mktemp --suffix .deb)
        curl -fL -o "$package" "https://dl.google.com/linux/direct/google-chrome-stable_current_$(dpkg --print-architecture).deb"
        chmod a+r "$package"
        missing=$(echo "$missing" | sed "s|google-chrome|$package|")
        trap 'rm -f "$package"' EXIT
        ;;
    esac
    # shellcheck disable=SC2086 # It is a list of words.
    apt_install $missing
    missing=
}

apt_install() {
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}
