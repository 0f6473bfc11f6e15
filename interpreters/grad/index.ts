/** `isokernel/grad`: derivatives of kernels and programs, right or refused. It is written on `isokernel` and `isokernel/ir` alone. */
export { type GradientType, gradientType, hasFloats } from './floats.js';
export type { Derivative } from './forward.js';
export { forwardKernel, outputsOf, reverseKernel, type ReverseOptions } from './kernels.js';
export { stopGradient, withGradient, withPartials } from './marks.js';
export type { Adjoint } from './reverse/index.js';
export type { TapeBindings } from './reverse/tape.js';
export type { TapeOptions } from './run/commands.js';
export { type DerivativeBuffers, jvp, vjp, zeroGradient } from './run/dispatch.js';
export {
  checkpoint,
  type DerivativePairs,
  detach,
  grad,
  type GradOptions,
  jvpProgram,
  type ProgramBody,
  vjpProgram,
} from './program/index.js';
