"use strict";

const { join } = require("node:path");

/** Node's report names glibc's version if that is its C library. */
function isMusl() {
  // The report would otherwise look up the name of each open socket.
  const report = /** @type {any} */ (process.report);
  const before = report.excludeNetwork;
  report.excludeNetwork = true;
  const { header } = report.getReport();
  report.excludeNetwork = before;
  return header.glibcVersionRuntime === undefined;
}

exports.platform = `${process.platform}-${process.arch}${process.platform === "linux" && isMusl() ? "-musl" : ""}`;
exports.addonPath = join(__dirname, "..", "addons", `${exports.platform}.node`);
