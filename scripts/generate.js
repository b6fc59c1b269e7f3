// Writes the sources that Git ignores: the dashboard and the lease thread, each as a module of text.
import { ensureDependencies } from "./dependencies.js";
import { generateSources } from "./generated.js";

ensureDependencies();
await generateSources();
