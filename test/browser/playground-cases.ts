/** Tiny shaders and cases for the playground's tests. */
export const shaderOf = (body: string, { type = 'f32', group = '4', head = '' } = {}) => `${head}
@group(0) @binding(0) var<storage, read> src: array<${type}>;
@group(0) @binding(1) var<storage, read_write> dst: array<${type}>;
@compute @workgroup_size(${group}) fn main(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x; let x = src[i % arrayLength(&src)];
  ${body}
}`;

export const textsOf = (shader: string, fields: object = {}) => ({
  shader,
  case: JSON.stringify({ workgroups: 1, buffers: { src: [1, 2, 3, 4], dst: 'zeros:4' }, ...fields }, undefined, 2),
});

export const tenfold = textsOf(shaderOf('dst[i] = x * 10 + 1;'));

/** With an override `K` to sweep. */
export const swept = (body: string, values: number[], fields: object = {}) =>
  textsOf(shaderOf(body, { head: 'override K: u32 = 1;' }), { sweep: { K: values }, ...fields });

export const twoEntries = `struct Size { rows: u32, columns: u32 }
@group(0) @binding(0) var<uniform> size: Size;
@group(0) @binding(1) var<storage, read> matrix: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;
@compute @workgroup_size(64) fn sums(@builtin(global_invocation_id) id: vec3u) {
  if (id.x >= size.rows) { return; }
  var sum = 0.0;
  for (var c = 0u; c < size.columns; c++) { sum += matrix[id.x * size.columns + c]; }
  out[id.x] = sum;
}
@compute @workgroup_size(8, 8) fn twice(@builtin(global_invocation_id) id: vec3u) {
  if (id.x < size.columns && id.y < size.rows) { out[id.y * size.columns + id.x] = 2 * matrix[id.y * size.columns + id.x]; }
}`;
