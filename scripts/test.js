import { ensureDependencies, projectDir } from "./dependencies.js";
import { handOverTo } from "./programs.js";

ensureDependencies();
handOverTo(process.execPath, ["node_modules/vitest/vitest.mjs", "run", ...process.argv.slice(2)], { cwd: projectDir });
