# shellcheck shell=sh disable=SC2154 # scripts/package sets the variables.
# Makes the zip file, which has the binary and the manual.

name=guichet-$version-$system-$machine
root=$work/$name
put 755 "$binary" "$program"
cp -R README.md CHANGELOG.md LICENSE-MIT LICENSE-APACHE docs "$root"
"$python" -m zipfile --create "$folder/$name.zip" "$root"
echo "$name.zip"
