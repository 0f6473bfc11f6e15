/** What a device's compiler says is wrong with a text. A page loads this only once a text has failed. */
import type { Finding } from '../../../src/ir/finding.js';
import type { Text } from '../compile.js';

export async function findingsOf(module: GPUShaderModule, { text, locate }: Text): Promise<Finding[]> {
  const { messages } = await module.getCompilationInfo();
  return [...messages]
    .filter(({ type }) => type === 'error')
    .map(({ message: report, lineNum, linePos }): Finding => {
      const message = report.trim();
      if (lineNum === 0) return { kind: 'invalid', message };
      if (locate !== undefined) return { kind: 'invalid', message, at: locate(lineNum, linePos) };
      return {
        kind: 'invalid',
        message: `${message}, at line ${lineNum} of its WGSL: ${text.split('\n')[lineNum - 1]?.trim()}`,
      };
    });
}
