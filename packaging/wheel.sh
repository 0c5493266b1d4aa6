# shellcheck shell=sh disable=SC2154 # scripts/package sets the variables.
# Makes the Python wheel, whose one script is the binary itself.

tag=py3-none-$wheel_platform
root=$work/wheel
info=guichet-$version.dist-info
put 755 "$binary" "guichet-$version.data/scripts/$program"
for license in LICENSE-MIT LICENSE-APACHE; do put 644 $license "$info/$license"; done
cat >"$root/$info/METADATA" <<END
Metadata-Version: 2.1
Name: guichet
Version: $version
Summary: $summary
License: MIT OR Apache-2.0
END
cat >"$root/$info/WHEEL" <<END
Wheel-Version: 1.0
Generator: guichet
Root-Is-Purelib: false
Tag: $tag
END
"$python" -m wheel pack --dest-dir "$folder" "$root" >&2
echo "guichet-$version-$tag.whl"
