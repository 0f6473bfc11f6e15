export default {
  test: {
    include: ['*.spec.mjs'],
    setupFiles: ['isokernel/sanitize/vitest'],
    provide: { isokernelSanitize: { baseline: 'known.json' } },
  },
};
