// Lowest first. A room imports from itself and from the rooms before it.
const rooms = ["base/", "db/", "engine/", "admin/", "alerts/", "features/", "ops/", "app/", "http/"];

const inRooms = (patterns) => `^src/(${patterns.join("|")})`;
const fromPackages = (...names) => `(^|/)node_modules/(${names.join("|")})/`;

module.exports = {
  forbidden: [
    ...rooms.map((room, index) => ({
      name: `${room.slice(0, -1)}-imports-only-lower-rooms`,
      severity: "error",
      from: { path: inRooms([room]) },
      to: { path: "^src/", pathNot: inRooms(rooms.slice(0, index + 1)) },
    })),
    {
      name: "features-do-not-import-each-other",
      severity: "error",
      from: { path: "^src/features/([^/]+)/" },
      to: { path: "^src/features/[^/]+/", pathNot: "^src/features/$1/" },
    },
    { name: "no-cycles", severity: "error", from: {}, to: { circular: true } },
    {
      name: "a-policy-is-pure",
      severity: "error",
      from: { path: "^src/.*policy\\.ts$" },
      to: { path: "^src/db/|queries\\.ts$|^(node:)?(fs|net|http|timers)", dependencyTypesNot: ["type-only"] },
    },
    {
      name: "drivers-stay-in-db",
      severity: "error",
      from: { pathNot: "^src/db/" },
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
    // Types count too: a room that names a higher room's type depends on it.
    tsPreCompilationDeps: true,
    tsConfig: { fileName: "tsconfig.json" },
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "require", "node", "default"] },
  },
};
