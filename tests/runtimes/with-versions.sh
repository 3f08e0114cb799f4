#!/bin/bash
# with-versions.sh COMMAND...: install the runtimes of versions.txt, and run COMMAND with their
# prefixes in WICK_TEST_GOS, WICK_TEST_PYTHONS, WICK_TEST_JAVAS and WICK_TEST_NODES.
# A variable that is already set is left as it is. RUNTIMES="go node" leaves the others out.
set -euo pipefail

home=${XDG_CACHE_HOME:-$HOME/.cache}/wick-runtimes
declare -A prefixes

# install_runtime PREFIX PACKAGE...
install_runtime() {
	local prefix=$1
	shift
	[ ! -e "$prefix/.installed" ] || return 0
	if ! command -v micromamba >/dev/null; then
		echo "micromamba is not on PATH. Install it, or name your own installations" \
			"as docs/testing.md describes." >&2
		exit 2
	fi
	echo "Installing $* in $prefix"
	rm -rf "$prefix"
	micromamba create -q -y -p "$prefix" -c conda-forge "$@" </dev/null
	touch "$prefix/.installed"
}

while read -r runtime version packages; do
	variable=WICK_TEST_${runtime^^}S
	[[ -n $runtime && $runtime != \#* && ! -v $variable ]] || continue
	[[ " ${RUNTIMES:-$runtime} " == *" $runtime "* ]] || continue
	read -ra packages <<<"$packages"
	install_runtime "$home/$runtime-$version" "${packages[@]}"
	prefixes[$variable]+=${prefixes[$variable]:+:}$home/$runtime-$version
done <"$(dirname "$0")/versions.txt"

for variable in "${!prefixes[@]}"; do
	export "$variable=${prefixes[$variable]}"
done
exec "$@"
