# shellcheck shell=sh disable=SC2154 # scripts/package sets the variables.
# Makes the npm package. It carries the platform's package, so installing it asks no registry for that name.

platform=guichet-$npm_os-$npm_cpu
name=guichet-$version-$system.tgz
libc=
if [ "$system" = linux ]; then
    name=guichet-$version.tgz
    libc='"libc": ["glibc"],'
fi
root=$work/npm
put 755 packaging/npm/launcher.js launcher.js
put 755 "$binary" "node_modules/$platform/bin/$program"
cp README.md LICENSE-MIT LICENSE-APACHE "$root"
cat >"$root/node_modules/$platform/package.json" <<END
{
  "name": "$platform",
  "version": "$version",
  "license": "MIT OR Apache-2.0",
  $libc
  "os": ["$npm_os"],
  "cpu": ["$npm_cpu"]
}
END
cat >"$root/package.json" <<END
{
  "name": "guichet",
  "version": "$version",
  "description": "$summary",
  "license": "MIT OR Apache-2.0",
  "type": "module",
  "bin": { "guichet": "launcher.js" },
  "engines": { "node": ">=18" },
  "dependencies": { "$platform": "$version" },
  "bundleDependencies": ["$platform"]
}
END
cd "$root" || exit
mv "$(npm pack --silent)" "$folder/$name"
echo "$name"
