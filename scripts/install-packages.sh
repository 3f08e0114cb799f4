#!/bin/bash
# install-packages.sh [--build]: install what is missing of packages.txt, on Debian or Ubuntu.
# With --build, leave out what only the tests need.
set -euo pipefail

skipped_tag=
[ "${1-}" != --build ] || skipped_tag="test"

if ! command -v apt-get >/dev/null; then
	echo "This is not Debian or Ubuntu: assuming that the tools in scripts/packages.txt are there." >&2
	exit 0
fi

# is_needed TAG...
is_needed() {
	local tag
	for tag; do
		case $tag in
		"$skipped_tag") return 1 ;;
		amd64 | arm64) [ "$tag" = "$(dpkg --print-architecture)" ] || return 1 ;;
		on=*) grep -qx "VERSION_CODENAME=${tag#on=}" /etc/os-release || return 1 ;;
		unless=*) ! command -v "${tag#unless=}" >/dev/null || return 1 ;;
		esac
	done
}

# is_installed 'a|b'
is_installed() {
	local name
	for name in ${1//|/ }; do
		[[ $(dpkg-query -W -f '${db:Status-Status} ' "$name" 2>/dev/null) != installed* ]] || return 0
	done
	return 1
}

# first_available 'a|b'
first_available() {
	local name
	for name in ${1//|/ }; do
		if [[ $(LC_ALL=C apt-cache policy "$name") =~ Candidate:\ [0-9] ]]; then
			echo "$name"
			return
		fi
	done
	echo "This distribution has no package $1." >&2
	return 1
}

missing=()
while read -r -a words; do
	if [ "${#words[@]}" != 0 ] && is_needed "${words[@]:1}" && ! is_installed "${words[0]}"; then
		missing+=("${words[0]}")
	fi
done < <(sed 's/#.*//; s/\r//; $a\ ' "$(dirname "$0")/packages.txt")
[ "${#missing[@]}" != 0 ] || exit 0

if [ "$(id -u)" != 0 ]; then
	echo "Run this with sudo to install: ${missing[*]}" >&2
	exit 1
fi

export DEBIAN_FRONTEND=noninteractive
# One broken source should not stop us: what is really missing is reported below.
apt-get -qq update || true
packages=()
for choices in "${missing[@]}"; do
	packages+=("$(first_available "$choices")")
done
echo "Installing ${packages[*]}"
apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends "${packages[@]}" </dev/null
