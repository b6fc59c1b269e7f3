import { expect, test } from "vitest";
import { spawnNode } from "../support/processes.js";

test("right inputs, results and transactions compile, and wrong ones do not", async () => {
  // tsc itself would also check all of src, which takes several times as long.
  const compiler = spawnNode(`
    import ts from ${JSON.stringify(import.meta.resolve("typescript"))};
    const folder = ${JSON.stringify(import.meta.dirname)};
    process.chdir(folder);
    const { config } = ts.readConfigFile("tsconfig.json", ts.sys.readFile);
    const { fileNames, options, errors } = ts.parseJsonConfigFileContent(config, ts.sys, folder);
    const host = Object.assign(ts.createCompilerHost(options), { jsDocParsingMode: ts.JSDocParsingMode.ParseNone });
    const program = ts.createProgram(fileNames, options, host);
    const found = fileNames.flatMap((name) => ts.getPreEmitDiagnostics(program, program.getSourceFile(name)));
    console.log(ts.formatDiagnostics([...errors, ...found], host) + fileNames.length + " files");`);

  await compiler.exited;

  expect(compiler.stdout() + compiler.stderr()).toBe("6 files\n");
});
