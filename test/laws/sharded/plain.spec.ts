import { expect, inject, test } from 'vitest';

test('a file that is no sweep', () => {
  console.log('ran the plain file');
  expect(inject('isokernelShard')).toMatchObject({ count: 2 });
});
