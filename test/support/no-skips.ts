/** A reporter for CI, where a skipped test is a failure unless its name says that it needs NVIDIA hardware. */
import type { Reporter, TestModule } from 'vitest/node';

export default class NoSkips implements Reporter {
  onTestRunEnd(modules: readonly TestModule[]) {
    const skipped = modules
      .flatMap((module) => [...module.children.allTests('skipped')])
      .map((test) => `${test.module.relativeModuleId} > ${test.fullName}`)
      .filter((name) => !name.includes('NVIDIA'));
    if (skipped.length === 0) return;
    console.error(`These tests were skipped, and do not need NVIDIA hardware:\n  ${skipped.join('\n  ')}`);
    process.exitCode = 1;
  }
}
