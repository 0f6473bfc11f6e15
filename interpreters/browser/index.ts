/** `isokernel/browser`: runs on `navigator.gpu`, in a page or a worker, and shows buffers on a canvas. */
export { browser, type BrowserOptions } from './browser.js';
export { drawPixels } from './draw-pixels.js';
