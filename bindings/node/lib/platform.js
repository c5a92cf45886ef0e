"use strict";

const { join } = require("node:path");

exports.platform = `${process.platform}-${process.arch}`;
exports.addonPath = join(__dirname, "..", "addons", `${exports.platform}.node`);
