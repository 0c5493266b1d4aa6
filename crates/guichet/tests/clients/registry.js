// Stands in for npm's registry and for PyPI. It serves what is installed in node_modules, the packages in the folder
// that it is given, and the downloaded wheels. It prints its port.

import { spawn } from "node:child_process";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { createServer } from "node:http";
import { fileURLToPath } from "node:url";

const checkout = fileURLToPath(new URL("../../../../", import.meta.url));
const wheels = `${checkout}target/wheels`;
const ownPackages = process.argv[2];
const readJson = (path) => JSON.parse(readFileSync(path, "utf8"));

const installed = Object.keys(readJson(`${checkout}package-lock.json`).packages)
  .filter((path) => path && existsSync(`${checkout}${path}/package.json`))
  .map((path) => ({ folder: checkout + path, manifest: readJson(`${checkout}${path}/package.json`) }));

function releasesOf(name) {
  const folders = readdirSync(ownPackages).map((entry) => `${ownPackages}/${entry}`);
  const own = folders.map((folder) => ({ folder, manifest: readJson(`${folder}/package.json`) }));
  return [...installed, ...own].filter(({ manifest }) => manifest.name === name);
}

function describePackage(name, origin) {
  const versions = {};
  for (const { manifest } of releasesOf(name)) {
    const tarball = `${origin}/tarballs/${encodeURIComponent(name)}/${manifest.version}`;
    versions[manifest.version] = { ...manifest, dist: { tarball } };
  }
  const latest = Object.keys(versions)
    .toSorted((first, second) => first.localeCompare(second, "en", { numeric: true }))
    .at(-1);
  return latest && JSON.stringify({ name, versions, "dist-tags": { latest } });
}

function listWheels(project) {
  const fold = (name) => name.toLowerCase().replaceAll(/[-_.]+/g, "-");
  const files = readdirSync(wheels).filter((file) => fold(file.split("-")[0]) === fold(project));
  return files.map((file) => `<a href="/wheels/${file}">${file}</a>`).join("\n");
}

const server = createServer((request, response) => {
  const [first, second, third] = request.url.slice(1).split("/").map(decodeURIComponent);
  if (first === "tarballs") {
    const { folder } = releasesOf(second).find(({ manifest }) => manifest.version === third);
    const words = ["--create", "--exclude=./node_modules", "--transform=s,^[.],package,", "."];
    spawn("tar", words, { cwd: folder }).stdout.pipe(response);
  } else if (first === "wheels") {
    response.end(readFileSync(`${wheels}/${second}`));
  } else if (first === "simple") {
    response.writeHead(200, { "content-type": "text/html" }).end(listWheels(second));
  } else {
    const description = describePackage(first, `http://${request.headers.host}`);
    response.writeHead(description ? 200 : 404, { "content-type": "application/json" }).end(description ?? "{}");
  }
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
