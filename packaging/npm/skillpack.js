#!/usr/bin/env node
// Runs the binary from the package for this system, which npm installs as an optional dependency.
"use strict";

const { spawn } = require("node:child_process");
const { name, optionalDependencies } = require("./package.json");

const COULD_NOT_RUN = 2;
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

function fail(message) {
  console.error(`error: ${message}`);
  process.exit(COULD_NOT_RUN);
}

function findBinary() {
  const system = `${process.platform}-${process.arch}`;
  const holder = `${name}-${system}`;
  if (!(holder in optionalDependencies)) {
    fail(`there is no prebuilt skillpack for ${system}; build it from source with cargo`);
  }
  try {
    return require.resolve(`${holder}/${process.platform === "win32" ? "skillpack.exe" : "skillpack"}`);
  } catch {
    fail(`the package ${holder} is missing; install ${name} again, without --omit=optional`);
  }
}

const child = spawn(findBinary(), process.argv.slice(2), { stdio: "inherit" });
for (const signal of SIGNALS) {
  process.on(signal, () => child.kill(signal));
}
child.on("error", (error) => fail(`cannot start skillpack: ${error.message}`));
child.on("exit", (code, signal) => {
  if (signal) {
    process.removeAllListeners(signal);
    process.kill(process.pid, signal);
  }
  process.exit(code ?? COULD_NOT_RUN);
});
