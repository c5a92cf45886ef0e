// Builds the addon for this platform with cargo, and puts it where the package looks for it.
"use strict";

const { execFileSync } = require("node:child_process");
const { copyFileSync, mkdirSync, rmSync } = require("node:fs");
const { dirname } = require("node:path");

const { addonPath } = require("./lib/platform.js");

const command = ["build", "--release", "--locked", "--package", "redial-node", "--message-format=json-render-diagnostics"];
const log = execFileSync("cargo", command, {
  cwd: __dirname,
  encoding: "utf8",
  maxBuffer: Infinity,
  stdio: ["ignore", "pipe", "inherit"],
});
const messages = log.trim().split("\n").map((line) => JSON.parse(line));
/** @type {string[]} */
const files = messages.findLast((message) => message.target?.name === "redial_node").filenames;

mkdirSync(dirname(addonPath), { recursive: true });
// Writing into a library that a process has loaded would crash that process.
rmSync(addonPath, { force: true });
copyFileSync(files.filter((file) => /\.(so|dylib|dll)$/.test(file))[0], addonPath);
