# shellcheck shell=bash
# Set-up that the scripts share. Source it from the root of the repository.

# install_packages LIST...: installs those of the listed Debian packages that are missing.
install_packages() {
    local package missing=() as_root=()
    while read -r package; do
        [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) \
            == installed* ]] || missing+=("$package")
    done < <(grep --no-filename --invert-match --extended-regexp '^(#|$)' "$@")
    ((${#missing[@]})) || return 0

    echo "Installing ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    if ! "${as_root[@]}" true; then
        echo "That takes root or sudo. Have an administrator run this, and then try again:" >&2
        echo "    apt-get install --no-install-recommends ${missing[*]}" >&2
        return 1
    fi
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes \
        --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
}

# build DIRECTORY [MESON_OPTION...]: makes DIRECTORY/freshet, and has the test harness use it.
build() {
    local again=()
    # Configuring again finds the packages that were installed since the last time.
    [[ ! -f $1/build.ninja ]] || again=(--reconfigure)
    meson setup "${again[@]}" "$@"
    meson compile -C "$1"
    export FRESHET_TEST_PROGRAM=$PWD/$1/freshet
}
