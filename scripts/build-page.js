import { ensureDependencies } from "./dependencies.js";
import { buildPage } from "./page.js";

ensureDependencies();
await buildPage();
