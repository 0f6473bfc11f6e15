import type { Abilities } from '../../index.js';

/** The same card wants other tilings through CUDA than through WebGPU. Of the two, only CUDA promises forward progress. */
export const isCuda = ({ forwardProgress, software }: Abilities): boolean => forwardProgress && !software;
