/** Property tests are seeded, so that a run repeats. ISOKERNEL_SEED picks another seed. */
import fc from 'fast-check';

fc.configureGlobal({ seed: Number(process.env['ISOKERNEL_SEED'] ?? 1) });
