import { ensureDependencies, projectDir } from "./dependencies.js";
import { handOverTo } from "./programs.js";
import { installTestPrograms } from "./system-packages.js";

ensureDependencies();
installTestPrograms();
handOverTo(process.execPath, ["node_modules/vitest/vitest.mjs", "run", ...process.argv.slice(2)], { cwd: projectDir });
