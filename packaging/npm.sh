# shellcheck shell=sh disable=SC2154 # scripts/package sets the variables.
# Makes the npm package. It carries the platform's package, so installing it asks no registry for that name.

cpu=$(node -p process.arch)
platform=guichet-linux-$cpu
root=$work/npm
put 755 packaging/npm/launcher.js launcher.js
put 755 "$binary" "node_modules/$platform/bin/guichet"
cp README.md LICENSE-MIT LICENSE-APACHE "$root"
cat >"$root/node_modules/$platform/package.json" <<END
{
  "name": "$platform",
  "version": "$version",
  "license": "MIT OR Apache-2.0",
  "os": ["linux"],
  "cpu": ["$cpu"],
  "libc": ["glibc"]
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
cd "$root" && npm pack --silent --pack-destination "$folder"
