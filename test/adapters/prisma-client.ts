import { createRequire } from "node:module";
import { getPrismaClient } from "@prisma/client/runtime/client";

const require = createRequire(import.meta.url);
const compiler = "@prisma/client/runtime/query_compiler_fast_bg.postgresql";

// What `prisma generate` would write, so that a real client runs without Prisma's command line and its downloads.
export const PrismaClient = getPrismaClient({
  inlineSchema: 'datasource db {\n provider = "postgresql"\n}\nmodel Seat {\n id Int @id\n}',
  runtimeDataModel: {
    models: { Seat: { dbName: null, fields: [{ name: "id", kind: "scalar", type: "Int" }] } },
    enums: {},
    types: {},
  } as never,
  parameterizationSchema: { strings: [], graph: "AAAAAAAAAAA" },
  activeProvider: "postgresql",
  previewFeatures: [],
  clientVersion: "7",
  engineVersion: "none",
  compilerWasm: {
    importName: "./query_compiler_fast_bg.js",
    getRuntime: async () => require(`${compiler}.js`),
    getQueryCompilerWasmModule: async () =>
      new WebAssembly.Module(Buffer.from(require(`${compiler}.wasm-base64.js`).wasm, "base64")),
  },
});
