import { readFileSync, writeFileSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { pathToFileURL } from "node:url";
import { Extractor, ExtractorConfig } from "@microsoft/api-extractor";
import { build } from "rolldown";
import { z } from "zod";
import { findUndocumented } from "./api-comments.js";
import { projectDir } from "./dependencies.js";
import { runSetUp } from "./programs.js";

const readJson = (file) => JSON.parse(readFileSync(join(projectDir, file), "utf8"));

/** What the package lets users import, each with its module's path under src/. A new one is reported by itself. */
const entries = Object.entries(readJson("package.json").exports)
  .filter(([path]) => path !== "./package.json")
  .map(([path, forms]) => ({
    name: `jobwarden${path.slice(1)}`,
    namespace: path.slice(2),
    stem: forms.import.default.replace(/^\.\/dist\/|\.js$/g, ""),
  }));

/** The text of each file in api/. A line holds one fact and no wording, so that only a change of the API shows. */
export async function writeReports(buildDir) {
  const { program, table, ...modules } = await loadSource(buildDir, {
    program: "cli/program.ts",
    table: "http/api/router.ts",
    ...Object.fromEntries(entries.map(({ stem }, index) => [`entry${index}`, `${stem}.ts`])),
  });
  const reports = {
    "types.txt": typeLines(buildDir),
    // The types read the same when a class or function is exported as a type only.
    "values.txt": entries
      .flatMap(({ name }, index) => Object.keys(modules[`entry${index}`]).map((value) => `${name}  ${value}`))
      .sort(),
    // No command runs, so none needs a shell.
    "commands.txt": commandLines(program.buildProgram({}), "jobwarden").sort(),
    "routes.txt": table.table.flatMap(routeLines).sort(),
  };
  return Object.fromEntries(Object.entries(reports).map(([name, lines]) => [name, `${lines.join("\n")}\n`]));
}

/** Reads the declarations that `writeReports` has left, so a comment that the compiler drops counts as missing. */
export function listUndocumented(buildDir) {
  const typesDir = join(buildDir, "types");
  const files = entries.map(({ stem }) => join(typesDir, `${stem}.d.ts`));
  return findUndocumented(files, readJson("tsconfig.json").compilerOptions, typesDir);
}

async function loadSource(buildDir, files) {
  await build({
    input: Object.fromEntries(Object.entries(files).map(([name, file]) => [name, join(projectDir, "src", file)])),
    platform: "node",
    external: (id) => !id.startsWith(".") && !isAbsolute(id),
    output: { dir: buildDir, format: "esm" },
  });
  const modules = {};
  for (const name of Object.keys(files)) modules[name] = await import(pathToFileURL(join(buildDir, `${name}.js`)).href);
  return modules;
}

function typeLines(buildDir) {
  const emit = ["--emitDeclarationOnly", "--noCheck", "--outDir", join(buildDir, "types")];
  runSetUp(process.execPath, ["node_modules/typescript/bin/tsc", ...emit], { cwd: projectDir });
  // One entry for all, since the others reach nearly every type of jobwarden and would report it again.
  const entry = join(buildDir, "entry.d.ts");
  const exports = entries.map(({ namespace, stem }) =>
    namespace
      ? `import * as ${namespace} from "./types/${stem}.js"; export { ${namespace} };`
      : `export * from "./types/${stem}.js";`,
  );
  writeFileSync(entry, exports.join("\n"));

  const { compilerOptions } = readJson("tsconfig.json");
  const config = ExtractorConfig.prepare({
    packageJsonFullPath: join(projectDir, "package.json"),
    configObject: {
      projectFolder: projectDir,
      mainEntryPointFilePath: entry,
      newlineKind: "lf",
      compiler: { overrideTsconfig: { compilerOptions, files: [entry] } },
      apiReport: {
        enabled: true,
        includeForgottenExports: true,
        reportFileName: "types",
        reportFolder: buildDir,
        reportTempFolder: buildDir,
      },
      messages: { compilerMessageReporting: { default: { logLevel: "error" } } },
    },
  });
  const { succeeded } = Extractor.invoke(config, {
    localBuild: true,
    messageCallback: (message) => {
      message.handled = message.logLevel !== "error";
    },
  });
  if (!succeeded) throw new Error('The declarations could not be read. "npm run typecheck" may say why.');

  const code = readFileSync(join(buildDir, "types.api.md"), "utf8").split(/^```.*$/m)[1];
  const lines = code.split("\n").filter((line) => !line.trimStart().startsWith("//"));
  return [
    '// What "jobwarden" exports. A namespace such as `http` is what "jobwarden/http" does.',
    "",
    lines.join("\n").trim(),
  ];
}

function commandLines(command, path) {
  const usual = ({ defaultValue }) => defaultValue !== undefined && `default ${JSON.stringify(defaultValue)}`;
  const line = (...facts) => [path, ...facts].filter(Boolean).join("  ");
  const help = command.createHelp();
  const flags = new Set([...command.options, ...help.visibleOptions(command)].map((option) => option.flags));
  return [
    path,
    ...command.aliases().map((alias) => line(`alias ${alias}`)),
    ...command.registeredArguments.map((argument, index) => {
      const name = argument.name() + (argument.variadic ? "..." : "");
      return line(`argument ${index + 1}`, argument.required ? `<${name}>` : `[${name}]`, usual(argument));
    }),
    ...[...flags].map((flag) => {
      const option = command.options.find((own) => own.flags === flag) ?? {};
      return line(flag, option.mandatory && "required", option.envVar && `or $${option.envVar}`, usual(option));
    }),
    ...command.commands.flatMap((child) => commandLines(child, `${path} ${child.name()}`)),
  ];
}

function routeLines({ name, right, query, body, created }) {
  const fields = (place, shape) =>
    shape ? fieldLines(z.toJSONSchema(shape, { io: "input" }), `${name}  ${place} `) : [];
  return [
    `${name}  needs ${right}`,
    ...(created ? [`${name}  may answer 201`] : []),
    ...fields("query", query),
    ...fields("body", body),
  ];
}

function fieldLines({ properties = {}, required = [] }, prefix) {
  return Object.entries(properties).flatMap(([field, { enum: choices = [], ...schema }]) => {
    const shape = JSON.stringify(schema, (key, value) =>
      key === "description" && typeof value === "string" ? undefined : value,
    );
    return [
      `${prefix}${field}${required.includes(field) ? "" : "?"}  ${shape}`,
      ...choices.map((choice) => `${prefix}${field} may be ${choice}`),
    ];
  });
}
