/** The stages that only a kernel with demands needs, as one module for a page to load. */
export { allRules } from './all-rules.js';
export { checkMissing } from './missing.js';
export { checkUniformity } from './uniformity.js';
export { checkTexture } from './textures.js';
