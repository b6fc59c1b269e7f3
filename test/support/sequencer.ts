import { statSync } from "node:fs";
import { BaseSequencer, type TestSpecification } from "vitest/node";

/**
 * The same order on every machine, whatever earlier runs took. The fault harness is the longest and starts first, and the
 * pure tests come last, to use the cores while the last of the others wait. In between, larger files go first.
 */
export class Sequencer extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const turn = ({ moduleId }: TestSpecification) =>
      Number(moduleId.includes("/test/base/")) - Number(moduleId.includes("/test/chaos/"));
    const size = ({ moduleId }: TestSpecification) => statSync(moduleId).size;
    return files.toSorted((a, b) => turn(a) - turn(b) || size(b) - size(a));
  }
}
