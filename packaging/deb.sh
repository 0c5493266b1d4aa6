# shellcheck shell=sh disable=SC2154 # scripts/package sets the variables.
# Makes the .deb, with the service, the manual, the man pages and the completions.

architecture=$(dpkg --print-architecture)
root=$work/debian/guichet
share=$root/usr/share
put_completions() { "$binary" completions "$1" | put 644 /dev/stdin "usr/share/$2"; }

put 755 "$binary" usr/bin/guichet
put 755 packaging/guichetctl usr/sbin/guichetctl
put 644 packaging/guichet.service lib/systemd/system/guichet.service
put 600 packaging/default etc/default/guichet
put 644 packaging/nginx.conf usr/share/doc/guichet/examples/nginx.conf
put 644 LICENSE-MIT usr/share/doc/guichet/copyright
cp -R docs/. "$share/doc/guichet/"
put_completions bash bash-completion/completions/guichet
put_completions zsh zsh/vendor-completions/_guichet
put_completions fish fish/vendor_completions.d/guichet.fish
"$binary" man "$share/man/man1"
gzip -9n "$share"/man/man1/*

put 755 packaging/postinst DEBIAN/postinst
put 755 packaging/prerm DEBIAN/prerm
echo /etc/default/guichet >"$root/DEBIAN/conffiles"
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O "$root/usr/bin/guichet" | cut -d = -f 2-)
cat >"$root/DEBIAN/control" <<END
Package: guichet
Version: $version
Architecture: $architecture
Maintainer: The Guichet project <root@localhost>
Installed-Size: $(du -sk "$root" | cut -f 1)
Depends: $libraries, adduser, bubblewrap (>= 0.8), ca-certificates, chromium-headless-shell | chromium | google-chrome-stable | microsoft-edge-stable | brave-browser, python3
Recommends: chromium-sandbox
Suggests: powershell, postgresql (>= 14)
Section: web
Priority: optional
Description: $summary
 Guichet gives agents a browser, durable data, scripts, a sandbox and other
 MCP servers, under allowed domains, grants, approvals and an audit log.
END

name=guichet_${version}_$architecture.deb
dpkg-deb --root-owner-group -Zgzip --build "$root" "$folder/$name" >&2
echo "$name"
