/** How differentiation refuses a kernel: with the checker's own kind of error, which names the line. */
import { either as E } from 'fp-ts';
import { type GpuError, isGpuError, type Kernel, type SourceLocation } from '../../src/index.js';
import { kernelError } from '../ir/index.js';

export function refuse(kernel: Pick<Kernel, 'name' | 'at'>, at: SourceLocation | undefined, message: string): never {
  throw kernelError('refused', kernel.name, [{ kind: 'invalid', message, at: at ?? kernel.at }]);
}

export const remedy = 'Give it a rule with withGradient, or cut it off with stopGradient.';

export function caught<A>(make: () => A): E.Either<GpuError, A> {
  try {
    return E.right(make());
  } catch (error) {
    if (isGpuError(error)) return E.left(error);
    throw error;
  }
}
