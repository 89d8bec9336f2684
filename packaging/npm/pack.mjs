// Usage: node pack.mjs OUT [BINARY]
//
// With BINARY, packs it for the system that this runs on. Without, packs the launcher that users install.

import { execSync } from "node:child_process";
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";

const NAME = "skillpack";
// One for each build in .github/workflows/release.yml.
const SYSTEMS = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64", "win32-x64"];
const ROOT = fileURLToPath(new URL("../..", import.meta.url));

const [out, binary] = process.argv.slice(2);
if (!out) {
  console.error("usage: node pack.mjs OUT [BINARY]");
  process.exit(2);
}
const crate = readFileSync(join(ROOT, "Cargo.toml"), "utf8");
const [version, description, license] = ["version", "description", "license"].map(
  (key) => crate.match(new RegExp(`^${key} = "(.*)"`, "m"))[1],
);

if (binary) {
  const { platform, arch } = process;
  const about = `The ${NAME} binary for ${platform} on ${arch}`;
  pack({ name: `${NAME}-${platform}-${arch}`, description: about, os: [platform], cpu: [arch] }, [binary]);
} else {
  const optionalDependencies = Object.fromEntries(SYSTEMS.map((system) => [`${NAME}-${system}`, version]));
  const fields = { name: NAME, description, bin: "skillpack.js", engines: { node: ">=18" }, optionalDependencies };
  pack(fields, [join(ROOT, "packaging/npm/skillpack.js"), join(ROOT, "README.md")]);
}

function pack(fields, files) {
  mkdirSync(out, { recursive: true });
  const folder = mkdtempSync(join(out, ".packing-"));
  try {
    for (const file of [...files, join(ROOT, "LICENSE")]) {
      copyFileSync(file, join(folder, basename(file)));
    }
    writeFileSync(join(folder, "package.json"), JSON.stringify({ ...fields, version, license }, null, 2));
    const packed = execSync("npm pack --silent", { cwd: folder, encoding: "utf8" }).trim();
    renameSync(join(folder, packed), join(out, packed));
  } finally {
    rmSync(folder, { recursive: true });
  }
}
