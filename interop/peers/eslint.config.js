import js from "@eslint/js";

const globals = ["console", "fetch", "process", "URL", "URLSearchParams"].map((name) => [name, "readonly"]);

export default [js.configs.recommended, { languageOptions: { globals: Object.fromEntries(globals) } }];
