/** The stages that only a kernel with demands needs, as one module for a page to load. */
export { checkMissing } from './missing.js';
export { checkUniformity } from './uniformity.js';
