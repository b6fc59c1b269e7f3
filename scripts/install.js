import { ensureDependencies } from "./dependencies.js";

ensureDependencies();
