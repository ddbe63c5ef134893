#!/bin/bash
# packages.sh require|install PURPOSE...
# Finds the Debian packages that packages.txt lists and this machine lacks.
# `require` names them and fails; `install` names and installs them.
set -euo pipefail

list=$(dirname "$0")/packages.txt

missing() {
	local purpose package
	for purpose; do
		sed -n "s/^$purpose://p" "$list"
	done | xargs -n 1 | sort -u | while read -r package; do
		dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null |
			grep -qx installed || echo "$package"
	done
}

# Debian starts a server as soon as it is installed, unless policy-rc.d says no. The tests start
# their own. A policy that the administrator wrote is left to decide.
forbid_services() {
	[[ -e /usr/sbin/policy-rc.d ]] && return
	trap 'rm -f /usr/sbin/policy-rc.d' EXIT
	printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
	chmod +x /usr/sbin/policy-rc.d
}

install() {
	echo "Installing Debian packages: $*"
	forbid_services
	export DEBIAN_FRONTEND=noninteractive
	apt-get -qq update
	apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends "$@"
}

if [[ $# -lt 2 || ! $1 =~ ^(require|install)$ ]]; then
	echo "usage: $0 require|install PURPOSE..." >&2
	exit 2
fi
if ! command -v dpkg-query >/dev/null; then
	echo "This is not Debian: install the equivalents of what $list names." >&2
	exit 0
fi
names=$(missing "${@:2}" | xargs)
read -ra packages <<<"$names"
if ((${#packages[@]} == 0)); then
	exit 0
elif [[ $1 == install && $EUID == 0 ]]; then
	install "${packages[@]}"
else
	echo "Missing Debian packages. As root: apt-get install ${packages[*]}" >&2
	exit 1
fi
