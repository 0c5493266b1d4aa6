#!/bin/sh
# Installs the .deb in the current folder as on a real system. Run it as root under `unshare --mount`: all that it changes
# in /etc, /usr and /var then lands in deb/, and the machine stays as it is.
set -eu
for folder in etc usr var; do
    mkdir -p "deb/$folder" "overlay-work/$folder"
    mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$PWD/deb/$folder,workdir=$PWD/overlay-work/$folder" "/$folder"
done
# Neither systemd nor the system's log is to hear of this.
mount -t tmpfs tmpfs /run
PATH=/usr/sbin:/usr/bin:/sbin:/bin
dpkg --install guichet_*.deb
test "$(dpkg-query --show --showformat '${Status}' guichet)" = "install ok installed"
test "$(stat --format '%U %a' /var/lib/guichet)" = "guichet 700"
runuser -u guichet -- guichet --version
