import js from "./interop/peers/node_modules/@eslint/js/src/index.js";

const globals = `AbortController AbortSignal Blob Buffer DOMException FormData Headers ReadableStream Request Response
  TextDecoder URL URLSearchParams __dirname console fetch performance process`.split(/\s+/);

export default [
  { ignores: ["target"] },
  js.configs.recommended,
  { languageOptions: { globals: Object.fromEntries(globals.map((name) => [name, "readonly"])) } },
  { files: ["bindings/node/**"], languageOptions: { sourceType: "commonjs" } },
];
