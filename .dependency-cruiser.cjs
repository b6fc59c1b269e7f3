// Lowest first. A layer imports from itself and from the layers before it.
const layers = [
  "core/",
  "store/",
  "client/",
  "worker/",
  "watchdog/",
  "alerts/",
  "admin/",
  "(wiring/|warden\\.ts$)",
  "http/",
  "(cli/|adapters/|testing/|index\\.ts$)",
];

const inLayers = (patterns) => `^src/(${patterns.join("|")})`;
const fromPackages = (...names) => `(^|/)node_modules/(${names.join("|")})/`;

module.exports = {
  forbidden: [
    ...layers.slice(0, -1).map((layer, index) => ({
      name: `${layer.match(/\w+/)[0]}-imports-only-lower-layers`,
      severity: "error",
      from: { path: inLayers([layer]) },
      to: { path: "^src/", pathNot: inLayers(layers.slice(0, index + 1)) },
    })),
    { name: "no-cycles", severity: "error", from: {}, to: { circular: true } },
    {
      name: "core-uses-no-io-modules",
      severity: "error",
      from: { path: "^src/core/" },
      to: { dependencyTypes: ["core"], pathNot: "^(node:)?(crypto|util)(/types)?$" },
    },
    {
      name: "core-uses-no-io-packages",
      severity: "error",
      from: { path: "^src/core/" },
      to: { path: fromPackages("pino", "jiti", "commander", "nodemailer"), dependencyTypesNot: ["type-only"] },
    },
    {
      name: "drivers-stay-in-the-store",
      severity: "error",
      from: { pathNot: "^src/store/" },
      to: { path: fromPackages("pg", "better-sqlite3"), dependencyTypesNot: ["type-only", "type-import"] },
    },
    {
      name: "no-development-packages",
      comment: "Users do not have them.",
      severity: "error",
      from: { path: "^src/" },
      to: { dependencyTypes: ["npm-dev", "npm-no-pkg"], dependencyTypesNot: ["type-only", "type-import", "npm-peer"] },
    },
    {
      name: "the-page-knows-only-the-http-api",
      severity: "error",
      from: { path: "^dashboard/" },
      to: { path: "^src/", pathNot: "^src/http/api-types\\.ts$" },
    },
    {
      name: "the-page-imports-only-types-from-the-server",
      severity: "error",
      from: { path: "^dashboard/" },
      to: { path: "^src/", dependencyTypesNot: ["type-only"] },
    },
    { name: "no-unresolved-imports", severity: "error", from: {}, to: { couldNotResolve: true } },
  ],
  options: {
    doNotFollow: { path: "node_modules" },
    // Types count too: a layer that names a higher layer's type depends on it.
    tsPreCompilationDeps: true,
    tsConfig: { fileName: "tsconfig.json" },
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "require", "node", "default"] },
  },
};
