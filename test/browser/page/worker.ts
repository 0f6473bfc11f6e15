import { perform } from './scenarios.js';

onmessage = async ({ data }) => postMessage(await perform(data.name, data.canvas));
