#!/bin/sh
# Installs those of the Debian packages named in the arguments that are missing.
set -eu

if ! command -v apt-get >/dev/null; then
  echo "This system has no apt-get. Going on, in the hope that it has the equivalents of: $*"
  exit 0
fi

# Under `make --jobs` several of these run at once, and apt fails where it finds itself busy.
exec 9<"$0"
flock 9

missing=""
for package in "$@"; do
  status=$(dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null || true)
  echo "$status" | grep -qx installed || missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=""
[ "$(id -u)" -eq 0 ] || sudo=sudo
echo "Installing system packages with ${sudo:+sudo }apt-get:$missing"
$sudo apt-get update -qq
# shellcheck disable=SC2086  # One word per package.
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
