import { test } from 'vitest';
import { create } from 'webgpu';
import common from './common.cjs';

const { open, racy, submit } = common;

test('new', async () => submit(await open(create([])), racy.replaceAll('pair', 'other')));
test('known', async () => submit(await open(navigator.gpu), racy, 'swap'));
test('right', async () => submit(await open(navigator.gpu), racy.replace('out[i] =', 'workgroupBarrier(); out[i] =')));
