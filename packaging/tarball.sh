# shellcheck shell=sh disable=SC2154 # scripts/package sets the variables.
# Makes the tarball, which has the binary and the manual.

name=guichet-$version-$system-$machine
root=$work/$name
put 755 "$binary" guichet
cp -R README.md CHANGELOG.md LICENSE-MIT LICENSE-APACHE docs "$root"
tar --create --gzip --owner=0 --group=0 --file "$folder/$name.tar.gz" --directory "$work" "$name"
echo "$name.tar.gz"
