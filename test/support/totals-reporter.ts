import type { Reporter, TestModule, TestRunEndReason, Vitest } from "vitest/node";

/** Ends a run with one plain line that programs can read. */
export class TotalsReporter implements Reporter {
  #vitest?: Vitest;

  onInit(vitest: Vitest) {
    this.#vitest = vitest;
  }

  onTestRunEnd(modules: readonly TestModule[], unhandledErrors: readonly unknown[], reason: TestRunEndReason) {
    let passed = 0;
    let failed = unhandledErrors.length;
    for (const module of modules) {
      passed += [...module.children.allTests("passed")].length;
      for (const test of module.children.allTests("skipped")) {
        const { note } = test.result() as { note?: string };
        if (note) console.error(`Skipped "${test.fullName}": ${note}`);
      }
      // A file that cannot be loaded fails without any failed test.
      failed += Math.max([...module.children.allTests("failed")].length, module.state() === "failed" ? 1 : 0);
    }
    // So does a run whose set-up failed.
    if (reason === "failed") failed ||= 1;
    const skipNotice = this.#vitest?.getProvidedContext().skipNotice;
    if (skipNotice) console.error(`${skipNotice}\n`);
    console.log(`${passed} passed, ${failed} failed`);
  }
}
